"""The lock that a run installs from."""

from collections.abc import Sequence
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import Command, Shell
from dsci.engine.prepare.packages.cpu_torch import lock_with_cpu_torch
from dsci.engine.prepare.packages.interpreter import Interpreter
from dsci.engine.prepare.packages.stale_lock import carried_lock
from dsci.engine.prepare.packages.uv import Resolution, index_options, run_uv
from dsci.host.files import digest, write_atomically
from dsci.model.errors import Failure
from dsci.model.job import TORCH_FAMILY
from dsci.project.requirement_files import describe_moves, read_lock, read_requirements, with_versions


def lock_path(plan: Plan, shell: Shell, interpreter: Interpreter) -> Path:
    lock = _lock_with_versions(plan, shell, interpreter)
    return lock_with_cpu_torch(plan, shell, interpreter, lock) if plan.options.cpu_torch else lock


def _lock_with_versions(plan: Plan, shell: Shell, interpreter: Interpreter) -> Path:
    """The stack's own lock or, with `--with`, one that differs from it as little as it can."""
    pinned = _pinned_lock(plan, shell, interpreter)
    if not plan.options.versions:
        return pinned
    moved = _resolved(plan, shell, interpreter, _wanted_with_versions(plan), pinned)
    before, after = (
        {name: item.version for name, item in read_lock(path, interpreter.markers).items()}
        for path in (pinned, moved)
    )
    for name, version in plan.options.versions:
        wanted = SpecifierSet(f"=={version}" if version else "")
        if name not in after or not wanted.contains(after[name], prereleases=True):
            raise Failure(
                f"--with cannot give {name} {version or 'at all'}: the job overrides it or leaves it out.",
                f"Change that in {plan.project.file_of(plan.job)}.",
            )
    shell.log.findings.left_pins = {name: before.get(name, "") for name, _ in plan.options.versions}
    shell.log.note(f"--with left the pins: {'; '.join(describe_moves(before, after)) or 'nothing moved'}.")
    return moved


def requested_pins(plan: Plan) -> list[Requirement]:
    """The stack's input, with the versions that `--with` names."""
    return with_versions(read_requirements(plan.pins.stack_input(plan.stack)), dict(plan.options.versions))


def resolve_command(plan: Plan, python: str) -> Command:
    return _resolution(plan, ()).command("--python", python, *index_options(plan))


def _pinned_lock(plan: Plan, shell: Shell, interpreter: Interpreter) -> Path:
    if not plan.stack.as_of:
        return plan.pins.stack_lock(plan.stack)
    wanted = read_requirements(plan.pins.stack_input(plan.stack))
    return carried_lock(plan) or _resolved(plan, shell, interpreter, wanted, None)


def _wanted_with_versions(plan: Plan) -> list[Requirement]:
    versions = dict(plan.options.versions)
    from_git = {plan.pins.repository(companion.name).package for companion in plan.companions}
    if both := from_git & versions.keys():
        raise Failure(
            f"{both.pop()} comes from git in this run.", "Choose its commit with --ref, not --with."
        )
    wanted = requested_pins(plan)
    for item in wanted:
        # Each torch has its own torchvision and the like.
        if "torch" in versions and item.name in TORCH_FAMILY and item.name not in versions:
            item.specifier = SpecifierSet()
    return wanted


def _resolved(
    plan: Plan, shell: Shell, interpreter: Interpreter, wanted: list[Requirement], closest_to: Path | None
) -> Path:
    """Resolve once, into a lock in the workspace."""
    preferred = closest_to.read_text(encoding="utf-8-sig") if closest_to else ""
    lock = plan.workspace.root / f"lock-{digest(wanted, preferred, plan.stack, interpreter.identity)}.txt"
    if not lock.exists():
        resolution = _resolution(plan, wanted)
        resolution.write_inputs()
        resolution.output.write_text(preferred)
        command = resolve_command(plan, interpreter.executable)
        cure = (
            "Check the name and the version given to --with, or move the other pins too."
            if closest_to
            else ""
        )
        run_uv(shell, f"Resolving the stack {plan.stack.name}", command, cure)
        write_atomically(lock, resolution.lock())
    return lock


def _resolution(plan: Plan, wanted: Sequence[Requirement]) -> Resolution:
    return Resolution(plan.pins, plan.job, plan.stack, wanted, plan.workspace.temporary)
