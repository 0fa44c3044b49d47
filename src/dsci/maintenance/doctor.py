"""`invoke doctor`: the machine, and what it lacks for each job."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from dsci.engine.core.plan import make_plan
from dsci.engine.core.run import Run
from dsci.engine.prepare.needs import cxx_name, missing_needs, missing_tools
from dsci.engine.prepare.toolchain.cuda import toolkits_on_machine
from dsci.host.capacity import usable_memory_mib
from dsci.host.hardware import probe_hardware, shared_memory_gib
from dsci.model.job import Job
from dsci.model.options import Options
from dsci.model.record import Record


def diagnose(jobs: Sequence[Job]) -> Iterator[str]:
    plans = [make_plan(job, Options(), Path.cwd()) for job in jobs]
    with ExitStack() as resources:
        folder = Path(resources.enter_context(tempfile.TemporaryDirectory()))
        run = Run(plans[0], Record("", ""), folder, resources)
        hardware = run.record.hardware = probe_hardware(run.ask, run.variables)
        yield "This machine"
        yield from (f"  {name:16}{value}" for name, value in _facts(run).items())
    yield "\nJobs"
    for plan in plans:
        missing = [*missing_tools(plan, run.variables), *missing_needs(plan, hardware, run.variables)]
        yield f"  {plan.job.name:24}{'not ready' if missing else 'ready'}"
        yield from (f"      {cause.message} {cause.cure}" for cause in missing)


def _facts(run: Run) -> dict[str, str]:
    hardware, home = run.record.hardware, run.plan.home.root
    existing = next(path for path in (home, *home.parents) if path.exists())
    gpus = [f"{gpu.name} ({gpu.capability}, {gpu.memory_mib} MiB)" for gpu in hardware.gpus]
    toolkits = [f"{toolkit.version} in {toolkit.home}" for toolkit in toolkits_on_machine(run)]
    writable = "" if os.access(existing, os.W_OK) else ", not writable"
    return {
        "system": hardware.system,
        "processor": f"{hardware.cores} cores of {hardware.cpu}",
        "memory": f"{usable_memory_mib() / 1024:.1f} GiB usable, {shared_memory_gib():.1f} GiB shared",
        "GPUs": ", ".join(gpus) or "none",
        "NPUs": ", ".join(npu.name for npu in hardware.npus) or "none",
        "driver": hardware.driver or "none",
        "Python": sys.version.split()[0],
        "C++ compiler": (run.ask([cxx_name(run.variables), "--version"]) or "none").splitlines()[0],
        "CUDA toolkits": ", ".join(toolkits) or "none; jobs install the pinned one",
        "DSCI_HOME": f"{home} ({shutil.disk_usage(existing).free / 2**30:.0f} GiB free{writable})",
        "ignored": ", ".join(run.stray_variables) or "no variables",
    }
