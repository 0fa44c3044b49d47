"""The step that prepares the ops which tests compile on demand."""

import json
import os
import re
import shlex
import threading
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from packaging.version import Version

from dsci.engine.actions.testing.command import workers_for
from dsci.engine.core.payload import ask_payload, payload_command
from dsci.engine.core.plan import Plan
from dsci.engine.core.run import Command, Run
from dsci.engine.core.variables import device_count
from dsci.engine.prepare.compiling import launcher
from dsci.engine.prepare.compiling.cache import Compilers
from dsci.engine.prepare.compiling.compile import compile_units, pool_size, run_tasks
from dsci.engine.prepare.compiling.costs import COMPILER_MIB
from dsci.engine.prepare.compiling.diagnostics import ErrorFinder
from dsci.engine.prepare.compiling.pool import Task
from dsci.engine.prepare.compiling.unit import Unit
from dsci.engine.prepare.packages.virtualenv import Environment
from dsci.engine.prepare.projects.jit_locks import clear_interrupted_builds, torch_frees_its_locks
from dsci.engine.prepare.sources.suitability import named_ops, op_variables, version_of
from dsci.engine.prepare.sources.tree import Tree
from dsci.host.capacity import usable_memory_mib
from dsci.host.files import digest, remove, write_atomically
from dsci.model.errors import Failure


@dataclass(frozen=True)
class JitPlan:
    # Each op's folder, with torch's build.ninja in it.
    folders: dict[str, str]
    # Ops that this release or accelerator does not have, and ops that cannot be built here, with why.
    left_out: dict[str, str]
    refused: dict[str, str]


def preview(plan: Plan) -> Iterator[str | Command]:
    yield f"TORCH_EXTENSIONS_DIR={plan.workspace.jit}/<toolchain and source>"
    yield f"CXX={launcher.CXX_WRAPPER}"
    yield f"PYTORCH_NVCC={launcher.NVCC_WRAPPER}"
    if plan.jit_ops:
        yield payload_command(plan, "jit")
        yield f"Compiles {', '.join(plan.jit_ops)} side by side."


def prepare_jit(environment: Environment, compilers: Compilers, tree: Tree) -> None:
    run = environment.run
    plan = run.plan
    headers_from = [run.variables[item.path_variable] for item in plan.companions if item.path_variable]
    architectures = (run.record.hardware.gpus, run.variables.get("TORCH_CUDA_ARCH_LIST"), plan.accelerator)
    folder = plan.workspace.jit / digest(
        tree.native_digest(), environment.key, compilers, architectures, headers_from
    )
    if not folder.exists():
        remove(plan.workspace.jit)
        folder.mkdir(parents=True)
    hardware = run.record.hardware
    workers = max(
        1, *(workers_for(plan, phase, device_count(plan, hardware), hardware.cores) for phase in plan.phases)
    )
    run.variables |= {
        "TORCH_EXTENSIONS_DIR": str(folder),
        "CXX": launcher.CXX_WRAPPER,
        **({"PYTORCH_NVCC": launcher.NVCC_WRAPPER} if compilers.nvcc else {}),
        # ninja would start a compiler for each core, in each test that compiles an op on demand.
        "MAX_JOBS": str(max(1, min(pool_size(), usable_memory_mib() // COMPILER_MIB // workers))),
        launcher.SETTINGS: json.dumps(asdict(compilers)),
        launcher.TREE: str(tree.root),
    }
    for name in () if torch_frees_its_locks(environment) else clear_interrupted_builds(folder):
        run.say(f"Removed the interrupted JIT build of {name}.")

    wanted = named_ops(plan, tree.root, plan.jit_ops) if plan.options.jit_ops else plan.jit_ops
    ready = folder / f"ready-{digest(wanted, plan.options.ops, tree.digest('accelerator/'))}.json"
    if wanted and not ready.exists():
        write_atomically(ready, json.dumps(_build(run, compilers, tree, wanted)).encode())
    elif wanted:
        run.say("The JIT ops are up to date.")
    left_out: dict[str, str] = json.loads(ready.read_text()) if wanted else {}
    _refuse({op: reason for op, reason in left_out.items() if not _may_be_missing(plan, tree.root, op)})
    for name, reason in left_out.items():
        run.note(f"The JIT op {name} is not built beforehand: {reason}")


def _may_be_missing(plan: Plan, root: Path, op: str) -> bool:
    """Otherwise the op's tests would skip, and the job be green without them."""
    if plan.options.jit_ops:
        return False
    if op not in op_variables(plan, root):
        # A release from before the op.
        return Version(version_of(root)) < max(Version(stack.deepspeed) for stack in plan.job.stacks)
    declared = re.compile(rf"""\bNAME\s*=\s*['"]{re.escape(op)}['"]""")
    cpu_builders = (root / "op_builder" / "cpu").glob("*.py")
    cpu_has_it = any(declared.search(file.read_text(errors="replace")) for file in cpu_builders)
    return plan.is_rehearsal and not cpu_has_it


def _refuse(reasons: dict[str, str]) -> None:
    if reasons:
        raise Failure(
            f"DeepSpeed cannot build the JIT op {', '.join(reasons)} here.",
            "Provide what its builder asks for, or leave it out with --jit-ops.",
            detail="\n".join(reasons.values()),
        )


def _build(run: Run, compilers: Compilers, tree: Tree, ops: tuple[str, ...]) -> dict[str, str]:
    planned = ask_payload(run, "Planning the JIT ops", "jit", {"ops": ops}, JitPlan, cwd=tree.root)
    _refuse(planned.refused)
    units = {
        unit: name
        for name, folder in planned.folders.items()
        for unit in _units(run, compilers, Path(folder), tree)
    }
    compile_units(run, compilers, units)
    # ninja now gets every object from the cache, links, and leaves the state that torch expects.
    # An old torch gives its CUDA files to nvcc itself, so those are compiled only now.
    run_tasks(
        [
            Task(partial(_run_ninja, run, name, Path(folder)), memory_mib=2 * COMPILER_MIB)
            for name, folder in planned.folders.items()
        ]
    )
    return planned.left_out


def _units(run: Run, compilers: Compilers, folder: Path, tree: Tree) -> Iterator[Unit]:
    # Without a cache to pass objects on, ninja would only compile them again.
    if not compilers.ccache:
        return
    for line in run.execute("ninja", ["ninja", "-t", "commands"], cwd=folder, live=False).splitlines():
        program, *arguments = shlex.split(line)
        cuda = program == launcher.NVCC_WRAPPER
        wrapped = cuda or os.path.basename(program) == launcher.CXX_WRAPPER
        if wrapped and (unit := launcher.jit_unit(compilers, arguments, cuda, folder, tree.root)):
            yield unit


def _run_ninja(run: Run, name: str, folder: Path, _threads: int, stop: threading.Event) -> None:
    errors = ErrorFinder()
    finished = run.attempt(["ninja", "-j2"], cwd=folder, live=False, stop=stop, on_line=errors.take)
    if not finished.ok and not stop.is_set():
        raise errors.failure(f"The JIT op {name}", finished.outcome, finished.lines)
