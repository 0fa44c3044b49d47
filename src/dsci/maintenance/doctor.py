"""`invoke doctor`: the machine, and what it lacks for each job."""

import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from dsci.accelerators.machine import probe_hardware
from dsci.accelerators.table import WITH_DEVICES
from dsci.engine.core.log import Log
from dsci.engine.core.plan import make_plan
from dsci.engine.core.shell import Shell, open_shell
from dsci.engine.prepare.needs import cxx_name, missing_needs, missing_tools
from dsci.engine.prepare.toolchain.cuda import toolkits_on_machine
from dsci.host.capacity import usable_memory_mib
from dsci.host.facts import shared_memory_gib
from dsci.host.variables import clean_variables
from dsci.model.options import Options
from dsci.model.record import Device, Hardware
from dsci.project.project import Project
from dsci.store.home import Home


def diagnose(project: Project) -> Iterator[str]:
    with open_shell(Log(Path("/"))) as shell:
        hardware = probe_hardware(shell.ask, shell.variables)
        yield "This machine"
        yield from (f"  {name:16}{value}" for name, value in _facts(shell, hardware).items())
    yield "\nJobs"
    for job in project.jobs:
        plan = make_plan(job, Options(), project.typed_in, project)
        missing = [*missing_tools(plan, shell.variables), *missing_needs(plan, hardware, shell.variables)]
        yield f"  {job.name:24}{'not ready' if missing else 'ready'}"
        yield from (f"      {cause.message} {cause.cure}" for cause in missing)


def _facts(shell: Shell, hardware: Hardware) -> dict[str, str]:
    home = Home.locate().root
    existing = next(path for path in (home, *home.parents) if path.exists())
    toolkits = [f"{toolkit.version} in {toolkit.home}" for toolkit in toolkits_on_machine(shell)]
    writable = "" if os.access(existing, os.W_OK) else ", not writable"
    return {
        "system": hardware.system,
        "processor": f"{hardware.cores} cores of {hardware.cpu}",
        "memory": f"{usable_memory_mib() / 1024:.1f} GiB usable, {shared_memory_gib():.1f} GiB shared",
        **{kind.title: ", ".join(map(_describe, kind.devices(hardware))) or "none" for kind in WITH_DEVICES},
        "driver": hardware.driver or "none",
        "Python": sys.version.split()[0],
        "C++ compiler": (shell.ask([cxx_name(shell.variables), "--version"]) or "none").splitlines()[0],
        "CUDA toolkits": ", ".join(toolkits) or "none; jobs install the pinned one",
        "DSCI_HOME": f"{home} ({shutil.disk_usage(existing).free / 2**30:.0f} GiB free{writable})",
        "ignored": ", ".join(clean_variables(os.environ)[1]) or "no variables",
    }


def _describe(device: Device) -> str:
    return (
        f"{device.name} ({device.capability}, {device.memory_mib} MiB)" if device.capability else device.name
    )
