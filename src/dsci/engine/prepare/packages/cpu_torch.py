"""`--torch cpu`: a lock with the CPU build of its torch, and without the CUDA libraries."""

import os
from collections.abc import Mapping
from pathlib import Path

from packaging.version import Version

from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import Arguments, Command, Shell
from dsci.engine.prepare.packages.interpreter import Interpreter
from dsci.engine.prepare.packages.uv import as_uri, run_uv, uv, write_list
from dsci.host.files import digest, write_atomically
from dsci.model.errors import Failure
from dsci.project.requirement_files import Locked, is_cuda_library, lock_text, read_lock

# PyTorch's index has these as VERSION+cpu.
CPU_BUILDS = ("torch", "torchaudio", "torchvision")
_MIRROR = "DSCI_CPU_TORCH_INDEX"
_CURE = f"Set {_MIRROR} to a mirror of PyTorch's CPU index, or leave out --torch cpu."


def cpu_index_options(plan: Plan) -> Arguments:
    """Only for `CPU_BUILDS`: that index also has old copies of other packages."""
    wheelhouse, mirror = plan.options.wheelhouse, os.environ.get(_MIRROR, "").strip()
    links = ["--find-links", as_uri(wheelhouse)] if wheelhouse else []
    if wheelhouse and plan.options.offline:
        return ["--no-index", *links]
    return [*links, *(["--index", mirror] if mirror else ["--torch-backend", "cpu"])]


def cpu_resolve_command(plan: Plan, python: str) -> Command:
    folder = plan.workspace.temporary
    return Command(
        uv(
            *("pip", "compile", "--quiet", "--no-deps", "--generate-hashes", "--no-header", "--no-annotate"),
            *("--no-emit-index-url", "--no-emit-find-links", "--python", python, *cpu_index_options(plan)),
            *("--output-file", folder / "cpu-builds.txt", folder / "cpu-builds.in"),
        )
    )


def lock_with_cpu_torch(plan: Plan, shell: Shell, interpreter: Interpreter, pinned: Path) -> Path:
    """The hashes of the CPU builds are taken once, and then hold for this workspace."""
    packages = {
        name: locked
        for name, locked in read_lock(pinned, interpreter.markers).items()
        if not (is_cuda_library(name) or name in plan.job.build.without)
    }
    if "torch" not in packages:
        raise Failure(f"The stack {plan.stack.name} pins no torch.", "Leave out --torch cpu.")
    lock = plan.workspace.root / f"lock-cpu-{digest(packages, interpreter.identity)}.txt"
    if not lock.exists():
        write_atomically(lock, lock_text(packages | _cpu_builds(plan, shell, interpreter, packages)).encode())
    return lock


def _cpu_builds(
    plan: Plan, shell: Shell, interpreter: Interpreter, packages: Mapping[str, Locked]
) -> dict[str, Locked]:
    wanted = [
        f"{name}=={Version(packages[name].version).public}+cpu" for name in CPU_BUILDS if name in packages
    ]
    write_list(plan.workspace.temporary / "cpu-builds.in", wanted)
    try:
        run_uv(shell, f"Finding {' and '.join(wanted)}", cpu_resolve_command(plan, interpreter.executable))
    except Failure as failure:
        cure = "Put those wheels into the wheelhouse." if plan.options.offline else _CURE
        raise Failure(failure.cause.message, cure, detail=failure.cause.detail) from failure
    return read_lock(plan.workspace.temporary / "cpu-builds.txt", interpreter.markers)
