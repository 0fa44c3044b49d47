"""The step that prepares the ops which tests compile on demand."""

import json
import os
import re
import shlex
import threading
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

from packaging.version import Version

from dsci.engine.core.payload import ask_payload, payload_command
from dsci.engine.core.plan import Plan, workers_for
from dsci.engine.core.shell import Command, Shell
from dsci.engine.core.step import Description
from dsci.engine.prepare.compiling import launcher
from dsci.engine.prepare.compiling.compile import compile_units, pool_size, run_tasks
from dsci.engine.prepare.compiling.costs import COMPILER_MIB
from dsci.engine.prepare.compiling.diagnostics import ErrorFinder
from dsci.engine.prepare.compiling.pool import Task
from dsci.engine.prepare.compiling.unit import Unit
from dsci.engine.prepare.prepared import Prepared, PreparedStep
from dsci.engine.prepare.projects.jit_locks import clear_interrupted_builds, torch_frees_its_locks
from dsci.engine.prepare.sources.suitability import named_ops, op_variables, version_of
from dsci.host.capacity import usable_memory_mib
from dsci.host.files import digest, remove
from dsci.host.json_files import read_cached_json, write_json
from dsci.model.errors import Failure
from dsci.model.job import DEEPSPEED
from dsci.store.reuse import Inputs, Made, differences, fingerprint

_STEERS_A_COMPILER = re.compile(r"CPATH|_INCLUDE_PATH|LIBRARY_PATH|FLAGS|NVCC|CUDA_ARCH|^CC$|^CXX$")


@dataclass(frozen=True)
class JitPlan:
    # Each op's folder, with torch's build.ninja in it.
    folders: dict[str, str]
    # Ops that this release or accelerator does not have, and ops that cannot be built here, with why.
    left_out: dict[str, str]
    refused: dict[str, str]


class PrepareJitOps(PreparedStep):
    name = "jit ops"

    def perform(self) -> Prepared:
        plan, log, tree = self.plan, self.shell.log, self.prepared.trees[DEEPSPEED]
        folder = self._current_folder()
        _forget_compiled_graphs(plan.workspace.inductor)
        prepared = self._with_variables(folder, json.dumps(asdict(self.prepared.compilers)))
        if not torch_frees_its_locks(prepared):
            for name in clear_interrupted_builds(folder):
                log.say(f"Removed the interrupted JIT build of {name}.")
        wanted = named_ops(plan, tree.root, plan.jit_ops) if plan.options.jit_ops else plan.jit_ops
        if not wanted:
            return prepared
        ready_file = folder / f"ready-{digest(wanted)}.json"
        ready = read_cached_json(ready_file, Made[dict[str, str]])
        now = fingerprint({"--ops": plan.options.ops, "accelerator/": tree.digest("accelerator/")})
        changes = differences(ready.fingerprint if ready else None, now)
        if changes and plan.is_narrowed and not plan.options.jit_ops:
            known = op_variables(plan, tree.root)
            gone = [op for op in wanted if op not in known and not _may_be_missing(plan, tree.root, op)]
            _refuse(dict.fromkeys(gone, "This DeepSpeed has no such op."))
            log.say("The chosen tests compile the JIT ops that they use.")
            return prepared
        if ready and not changes:
            log.say("The JIT ops are up to date.")
            left_out = ready.value
        else:
            log.say(f"No earlier build of these JIT ops serves: {changes}.")
            if log.is_brief:
                log.tell(f"Building the JIT ops {', '.join(wanted)}. The first time, that takes minutes.")
            left_out = _build(prepared, self._command(), wanted)
            write_json(ready_file, Made(left_out, now))
        _refuse({op: reason for op, reason in left_out.items() if not _may_be_missing(plan, tree.root, op)})
        for name, reason in left_out.items():
            log.note(f"The JIT op {name} is not built beforehand: {reason}")
        return prepared

    def describe(self) -> Description:
        yield "Sets the variables below, for this step too."
        if self.plan.jit_ops and (self.plan.options.jit_ops or not self.plan.is_narrowed):
            yield self._command()
            yield f"Compiles {', '.join(self.plan.jit_ops)} side by side."

    def dry_result(self) -> Prepared:
        return self._with_variables(self.plan.workspace.jit / "<toolchain and source>", "<the toolchain>")

    def _command(self) -> Command:
        return payload_command(self.plan, "building.jit", self.plan.workspace.tree(DEEPSPEED))

    def _current_folder(self) -> Path:
        """The folder for torch's builds. It is emptied when an input changes."""
        workspace, inputs = self.plan.workspace, self._inputs()
        stored, now = workspace.root / "jit-inputs.json", fingerprint(inputs)
        if reason := differences(read_cached_json(stored, dict[str, str]), now):
            self.shell.log.say(f"No earlier JIT build serves: {reason}.")
            remove(workspace.jit)
            write_json(stored, now)
        folder = workspace.jit / digest(*inputs.values())
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def _inputs(self) -> Inputs:
        prepared, plan, variables = self.prepared, self.plan, self.shell.variables
        headers_from = [variables[item.path_variable] for item in plan.companions if item.path_variable]
        architectures = (prepared.hardware.gpus, variables.get("TORCH_CUDA_ARCH_LIST"), plan.builds_for.name)
        return {
            "a native source or a builder": prepared.trees[DEEPSPEED].native_digest(),
            "the virtualenv": prepared.virtualenv.key,
            "the compilers": prepared.compilers,
            "the architectures": architectures,
            "the companions' headers": headers_from,
            # ninja would not notice these.
            "a compiler's variable": [
                pair for pair in plan.options.variables if _STEERS_A_COMPILER.search(pair[0])
            ],
        }

    def _with_variables(self, folder: Path, compiler_settings: str) -> Prepared:
        plan, hardware = self.plan, self.prepared.hardware
        devices = plan.device_count(hardware)
        workers = max([1, *(workers_for(plan, phase, devices, hardware.cores) for phase in plan.phases)])
        variables = {
            "TORCH_EXTENSIONS_DIR": str(folder),
            "CXX": launcher.CXX_WRAPPER,
            # ninja would start a compiler for each core, in each test that compiles an op on demand.
            "MAX_JOBS": str(max(1, min(pool_size(), usable_memory_mib() // COMPILER_MIB // workers))),
            launcher.SETTINGS: compiler_settings,
            launcher.INSTALLED: str(self.prepared.virtualenv.site_packages),
            launcher.TREE: str(plan.workspace.tree(DEEPSPEED)),
        }
        if plan.needs_cuda_toolkit:
            variables["PYTORCH_NVCC"] = launcher.NVCC_WRAPPER
        variables |= dict(plan.options.variables)
        return replace(self.prepared, shell=self.shell.with_variables(variables))


def _forget_compiled_graphs(cache: Path) -> None:
    """A graph's key leaves out the code of custom ops. What stays is named by its own source and flags."""
    for entry in cache.glob("*"):
        if len(entry.name) != 2 and entry.name != "precompiled_headers":
            remove(entry)


def _may_be_missing(plan: Plan, root: Path, op: str) -> bool:
    """Whether the source has a good reason to lack one of the job's ops, whose tests will then skip."""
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


def _build(prepared: Prepared, command: Command, ops: tuple[str, ...]) -> dict[str, str]:
    """Gives the ops that were left out, with the reasons."""
    planned = ask_payload(prepared.shell, "Planning the JIT ops", command, {"ops": ops}, JitPlan)
    _refuse(planned.refused)
    folders = {name: Path(folder) for name, folder in planned.folders.items()}
    units = {unit: name for name, folder in folders.items() for unit in _units(prepared, folder)}
    compile_units(prepared.plan, prepared.shell, prepared.compilers, units)
    # ninja now gets every object from the cache, links, and leaves the state that torch expects.
    # An old torch gives its CUDA files to nvcc itself, so those are compiled only now.
    run_tasks(
        [
            Task(partial(_run_ninja, prepared.shell, *item), memory_mib=2 * COMPILER_MIB)
            for item in folders.items()
        ]
    )
    return planned.left_out


def _units(prepared: Prepared, folder: Path) -> Iterator[Unit]:
    compilers, tree = prepared.compilers, prepared.trees[DEEPSPEED].root
    # Without a cache to pass objects on, ninja would only compile them again.
    if not compilers.ccache:
        return
    for line in prepared.shell.execute(
        "ninja", Command(["ninja", "-t", "commands"], folder), live=False
    ).splitlines():
        program, *arguments = shlex.split(line)
        cuda = program == launcher.NVCC_WRAPPER
        wrapped = cuda or os.path.basename(program) == launcher.CXX_WRAPPER
        if wrapped and (unit := launcher.jit_unit(compilers, arguments, cuda, folder, tree)):
            yield unit


def _run_ninja(shell: Shell, name: str, folder: Path, _threads: int, stop: threading.Event) -> None:
    errors = ErrorFinder()
    finished = shell.attempt(Command(["ninja", "-j2"], folder), live=False, stop=stop, on_line=errors.take)
    if not finished.ok and not stop.is_set():
        raise errors.failure(f"The JIT op {name}", finished.outcome, finished.lines)
