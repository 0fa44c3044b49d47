"""`dsci doctor`: the machine, and what it lacks for each job."""

import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from dsci.accelerators.table import WITH_DEVICES, AcceleratorKind
from dsci.engine.core.log import Log
from dsci.engine.core.plan import Plan, make_plan
from dsci.engine.core.shell import Shell, open_shell
from dsci.engine.prepare.compilers import IN_ENGLISH, cxx_name, find_compiler, host_compiler
from dsci.engine.prepare.definition import check_definition
from dsci.engine.prepare.machine import probe
from dsci.engine.prepare.needs import Probed, missing_devices, missing_needs, missing_tools
from dsci.engine.prepare.packages.interpreter import python_of_image
from dsci.engine.prepare.toolchain.cuda import expected_objections, toolkits_on_machine
from dsci.host.capacity import usable_memory_mib
from dsci.host.facts import free_shared_memory_mib, nearest_existing, shared_memory_gib
from dsci.host.variables import clean_variables
from dsci.maintenance.reach import Reach, try_network
from dsci.model.errors import Failure
from dsci.model.options import Options
from dsci.model.record import Cause, Device
from dsci.project.project import Project
from dsci.project.requirement_files import cuda_version, python_markers, read_lock
from dsci.store.home import Home


def diagnose(project: Project, asks_network: bool = False) -> Iterator[str]:
    with open_shell(Log(Path("/"))) as shell:
        probed = probe(shell)
        yield "This machine"
        reach = try_network(project, shell) if asks_network else Reach()
        yield from (f"  {name:16}{value}" for name, value in (_facts(shell, probed) | reach.facts).items())
        yield "\nJobs"
        width = max((len(job.name) for job in project.jobs), default=0)
        for job in project.jobs:
            plan = make_plan(job, Options(), project.typed_in, project)
            missing = [*_obstacles(plan, shell, probed), *reach.obstacles(plan)]
            yield f"  {job.name:{width}}  {'not ready' if missing else 'ready'}"
            yield from (f"      {cause.message} {cause.cure}".rstrip() for cause in missing)


def _obstacles(plan: Plan, shell: Shell, probed: Probed) -> Iterator[Cause]:
    """Asks the same functions that a run does."""
    yield from plan.home.problems()
    yield from missing_tools(plan, shell.variables)
    yield from missing_needs(plan, probed, shell.variables)
    missing_device = any(missing_devices(plan, probed))
    try:
        check_definition(plan)
        if plan.stack.image_torch and not missing_device:
            python_of_image(plan, shell)
        # Any other torch shows its CUDA version only once it is installed.
        is_locked = not (plan.stack.as_of or plan.uses_host_torch)
        lock = read_lock(plan.pins.stack_lock(plan.stack), python_markers(plan.python)) if is_locked else {}
    except Failure as failure:
        yield failure.cause
        return
    if plan.needs_cuda_toolkit and (cuda := cuda_version(lock)) and host_compiler(shell.variables):
        yield from expected_objections(plan, shell, cuda, plan.architectures(probed.hardware))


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
