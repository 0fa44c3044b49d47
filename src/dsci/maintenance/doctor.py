"""`dsci doctor`: the machine, and what it lacks for each job."""

import os
import resource
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from dsci.accelerators.table import WITH_DEVICES, AcceleratorKind
from dsci.engine.core.log import Log
from dsci.engine.core.plan import Plan, make_plan
from dsci.engine.core.shell import Shell, open_shell
from dsci.engine.prepare.compilers import IN_ENGLISH, cxx_name, find_compiler, host_compiler
from dsci.engine.prepare.compiling.compile import pool_size
from dsci.engine.prepare.definition import check_definition
from dsci.engine.prepare.machine import probe
from dsci.engine.prepare.needs import Probed, missing_devices, missing_needs, missing_tools
from dsci.engine.prepare.packages.interpreter import python_of_image
from dsci.engine.prepare.sources.suitability import check_suits
from dsci.engine.prepare.sources.working_tree import WorkingTree
from dsci.engine.prepare.toolchain.cuda import expected_objections, toolkits_on_machine
from dsci.host.capacity import usable_memory_mib
from dsci.host.facts import (
    folder_problem,
    free_shared_memory_mib,
    is_full,
    nearest_existing,
    shared_memory_gib,
)
from dsci.host.variables import clean_variables
from dsci.maintenance.reach import unreachable
from dsci.model.errors import Failure
from dsci.model.options import Options
from dsci.model.record import Cause, Device
from dsci.model.source import Checkout
from dsci.project.project import Project
from dsci.project.requirement_files import cuda_version, python_markers, read_lock
from dsci.store.home import Home
from dsci.store.system_errors import explain_system_error, full_places

# Less than any job with torch and a toolchain takes when it is first installed.
_LEAST_BYTES, _LEAST_FILES = 1 << 30, 10_000


def diagnose(project: Project, asks_network: bool = False) -> Iterator[str]:
    with open_shell(Log(Path("/"))) as shell:
        probed = probe(shell)
        yield "This machine"
        yield from (f"  {name:16}{value}" for name, value in _facts(shell, probed).items())
        plans = [make_plan(job, Options(), project.typed_in, project) for job in project.jobs]
        common = list(_obstacles_to_all(project, shell))
        servers = unreachable(plans, shell) if asks_network else [[] for _ in plans]
        obstacles = {
            plan.job.name: [*common, *_obstacles(plan, shell, probed), *far]
            for plan, far in zip(plans, servers, strict=True)
        }
        yield from map(shell.log.redactor.text, _listing(obstacles))


def _listing(obstacles: dict[str, list[Cause]]) -> Iterator[str]:
    """Many jobs lack the same thing, so each obstacle has a number and is told once."""
    numbers: dict[tuple[str, str], int] = {}
    width = max(map(len, obstacles), default=0)
    yield "\nJobs"
    for job, causes in obstacles.items():
        own = {numbers.setdefault((cause.message, cause.cure), len(numbers) + 1) for cause in causes}
        yield f"  {job:{width}}  " + (f"not ready ({', '.join(map(str, sorted(own)))})" if own else "ready")
    if numbers:
        yield "\nWhy not"
    for (message, cure), number in numbers.items():
        yield f"{number:4}. {message}\n      {cure}".rstrip()


def _obstacles_to_all(project: Project, shell: Shell) -> Iterator[Cause]:
    yield from list(Home.locate().problems()) or full_places()
    if (limit := resource.getrlimit(resource.RLIMIT_FSIZE)[0]) in range(_LEAST_BYTES):
        yield Cause(f"No file may be larger than {limit >> 10} KiB here.", "Raise `ulimit -f`.")
    if project.checkout and (project.checkout / ".git").exists() and shell.which("git"):
        try:
            WorkingTree(project.checkout, shell.variables).changed_tracked_files()
        except Failure as failure:
            yield failure.cause


def _obstacles(plan: Plan, shell: Shell, probed: Probed) -> list[Cause]:
    """Asks the same functions that a run does."""
    causes = [*missing_tools(plan, shell.variables), *missing_needs(plan, probed, shell.variables)]
    is_new = plan.installs_deepspeed and not os.path.exists(plan.workspace.python)
    if is_new and is_full(plan.home.root, _LEAST_BYTES, _LEAST_FILES):
        causes.append(
            Cause(
                f"DSCI_HOME ({plan.home.root}) has too little room for a job's packages.",
                "Free several GiB, or set DSCI_HOME to another folder.",
            )
        )
    if os.path.exists(plan.workspace.root) and (problem := folder_problem(plan.workspace.root)):
        causes.append(Cause(f"In DSCI_HOME, {plan.workspace.root} {problem}.", "Mend that, or delete it."))
    try:
        check_definition(plan)
        if isinstance(plan.source, Checkout):
            check_suits(plan, plan.source.path)
        if plan.precompiles or plan.jit_ops:
            pool_size()
        if plan.stack.image_torch and not any(missing_devices(plan, probed)):
            python_of_image(plan, shell)
        # Any other torch shows its CUDA version only once it is installed.
        is_locked = not (plan.stack.as_of or plan.uses_host_torch)
        lock = read_lock(plan.pins.stack_lock(plan.stack), python_markers(plan.python)) if is_locked else {}
        if plan.needs_cuda_toolkit and (cuda := cuda_version(lock)) and host_compiler(shell.variables):
            causes += expected_objections(plan, shell, cuda, plan.architectures(probed.hardware))
    except Failure as failure:
        causes.append(failure.cause)
    except OSError as error:
        causes.append(explain_system_error(error).cause)
    return causes


def _facts(shell: Shell, probed: Probed) -> dict[str, str]:
    hardware, home = probed.hardware, Home.locate().root
    cxx = find_compiler(cxx_name(shell.variables), shell.variables) or "c++"
    banner = shell.with_variables(IN_ENGLISH).ask([cxx, "--version"])
    toolkits = [f"{toolkit.version} in {toolkit.home}" for toolkit in toolkits_on_machine(shell)]
    free = shutil.disk_usage(nearest_existing(home)).free
    return {
        "system": hardware.system,
        "processor": f"{hardware.cores} cores of {hardware.cpu}",
        "memory": f"{usable_memory_mib() / 1024:.1f} GiB usable",
        "/dev/shm": f"{free_shared_memory_mib() / 1024:.2f} of {shared_memory_gib():.2f} GiB free",
        **{kind.title: _devices(kind, probed) for kind in WITH_DEVICES},
        "driver": hardware.driver or "none",
        "Python": sys.version.split()[0],
        "C++ compiler": (banner or "none").splitlines()[0],
        "CUDA toolkits": ", ".join(toolkits) or "none; jobs install the pinned one",
        "DSCI_HOME": f"{home} ({free / 2**30:.0f} GiB free)",
        "ignored": ", ".join(clean_variables(os.environ)[1]) or "no variables",
    }


def _devices(kind: AcceleratorKind, probed: Probed) -> str:
    complaint = probed.complaints.get(kind.probe[0])
    return ", ".join(map(_describe, kind.devices(probed.hardware))) or (
        f"unknown: {complaint}" if complaint else "none"
    )


def _describe(device: Device) -> str:
    return (
        f"{device.name} ({device.capability}, {device.memory_mib} MiB)" if device.capability else device.name
    )
