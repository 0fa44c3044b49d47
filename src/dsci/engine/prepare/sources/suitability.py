"""Refusing a source early, before gigabytes are installed for it."""

from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from dsci.engine.core.plan import Plan
from dsci.engine.prepare.sources.builders import builders_in
from dsci.engine.prepare.sources.targets import find_targets
from dsci.model.errors import Failure, UsageError
from dsci.model.job import DEEPSPEED, Companion, Stack
from dsci.model.names import resolve_ops
from dsci.model.source import Checkout, missing_landmarks
from dsci.project.requirement_files import read_requirements


def check_is_deepspeed(root: Path) -> None:
    if missing := missing_landmarks(root):
        raise Failure(
            f"{root} is not a DeepSpeed checkout: it has no {', '.join(missing)}.",
            "Give --source the top folder of one.",
        )


def version_of(root: Path) -> str:
    text = (root / "version.txt").read_text(encoding="utf-8-sig").strip()
    try:
        return str(Version(text))
    except InvalidVersion as error:
        raise Failure(f"{text!r} is not a version.", file="version.txt", line=1) from error


def check_suits(plan: Plan, root: Path) -> None:
    named_ops(plan, root, (*plan.options.ops, *(plan.options.jit_ops or ())))
    own_phases = [phase for phase in plan.phases if phase.project == DEEPSPEED and not phase.added_tests]
    if any(not (root / phase.folder).is_dir() for phase in own_phases):
        raise Failure(
            f"{plan.source} has no tests. An sdist never has.", "Give --source a checkout or URL@REF."
        )
    if objection := _objection(plan, plan.stack, root):
        able = [stack.name for stack in plan.job.stacks if not _objection(plan, stack, root)]
        raise Failure(
            f"The stack {plan.stack.name} cannot run this DeepSpeed: {objection}.",
            f"Use --stack {able[0]}." if able else "No stack of this job can. Raise its pins: `dsci lock`.",
        )
    for companion in plan.companions:
        # Another commit may import less. It is checked once it has been fetched.
        if plan.companion_remote(companion).ref == plan.companion_pin(companion):
            _refuse_missing_imports(plan, companion, _missing_imports(companion, root), root)


def check_unpinned_imports(plan: Plan, companion: Companion, companion_root: Path, root: Path) -> None:
    """Refuse a source that lacks a declared import which this commit of the companion still names."""
    still_named = [
        module
        for module in _missing_imports(companion, root)
        if any(
            module.encode() in file.read_bytes() for file in companion_root.rglob("*.py") if file.is_file()
        )
    ]
    _refuse_missing_imports(plan, companion, still_named, root)


def check_named_tests(plan: Plan) -> None:
    """A test that the user named and no phase has must not just drop out."""
    if not plan.options.pytest_arguments:
        return
    named = [
        find_targets(phase, plan.workspace.tree(phase.project), plan.options.pytest_arguments).named
        for phase in plan.phases
    ]
    if unknown := [name for name in named[0] if all(found.get(name) == [] for found in named)]:
        names = ", ".join(unknown)
        shown = plan.own_paths.in_text(names) if plan.own_paths else names
        raise UsageError(f"No phase of this run has {shown}.", _why_in_no_phase(plan, unknown[0]))


def _why_in_no_phase(plan: Plan, test: str) -> str:
    if not isinstance(plan.source, Checkout):
        return "--dry-run shows each phase's targets."
    copy, checkout = plan.workspace.tree(DEEPSPEED), plan.source.path
    for phase in plan.phases:
        path = Path(phase.folder, test.partition("::")[0])
        if ".." not in path.parts and (checkout / path).exists() and not (copy / path).exists():
            return "git ignores it, so the job lacks it as CI would. `git add -f` cures that."
    return "--dry-run shows each phase's targets. `$(dsci python) -m pytest` runs any other file."


def named_ops(plan: Plan, root: Path, typed: tuple[str, ...]) -> tuple[str, ...]:
    return resolve_ops(typed, op_variables(plan, root)) if typed else ()


def op_variables(plan: Plan, root: Path) -> dict[str, str]:
    """Each op's build variable. The builders are only read here; setup.py has the last word."""
    folders = ("op_builder", "op_builder/cpu", f"op_builder/{plan.builds_for.name}")
    return {one.op: one.variable for folder in folders for one in builders_in(root / folder)}


def _missing_imports(companion: Companion, root: Path) -> list[str]:
    paths = {module: root.joinpath(*module.split(".")) for module in companion.imports}
    # git leaves the folder of a removed package behind if it holds bytecode.
    return [
        module
        for module, path in paths.items()
        if not (path.with_suffix(".py").is_file() or any(path.rglob("*.py")))
    ]


def _refuse_missing_imports(plan: Plan, companion: Companion, missing: list[str], root: Path) -> None:
    if missing:
        raise Failure(
            f"DeepSpeed {version_of(root)} has no {', '.join(missing)}, which {companion.name} imports.",
            f"Use the stack's release: --source {plan.stack.deepspeed}. "
            f"If {companion.name} has since dropped the import, use --latest {companion.name}.",
        )


def _objection(plan: Plan, stack: Stack, root: Path) -> str:
    # The host's torch takes the place of the one that limits the stack.
    if plan.options.host_torch:
        return ""
    chosen_torch = dict(plan.options.versions).get("torch")
    version = version_of(root)
    if not chosen_torch and not SpecifierSet(stack.serves).contains(version, prereleases=True):
        return f"it serves DeepSpeed {stack.serves}, and this is {version}"
    pinned = {
        pin.name: str(pin.specifier).removeprefix("==")
        for pin in read_requirements(plan.pins.stack_input(stack))
    }
    torch = chosen_torch or pinned.get("torch") or stack.image_torch
    for requirement in base_requirements(root):
        if torch and requirement.name == "torch" and not requirement.specifier.contains(torch):
            return f"it has torch {torch}, and the source needs {requirement}"
    return ""


def base_requirements(root: Path) -> list[Requirement]:
    path = root / "requirements" / "requirements.txt"
    return read_requirements(path) if path.exists() else []
