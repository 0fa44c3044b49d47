"""What a job asks Slurm for."""

import math
import os
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from dsci.engine.core.plan import Plan

# An option of sbatch with its value, or with True if it takes none.
SbatchRequest = Mapping[str, str | bool]

# GitHub's hosted runners have four cores with 4 GiB each, and give a job six hours.
_CORES = 4
_GIB_PER_CORE = 4
_MINUTES = 360
# So that `--timeout` rings before Slurm's limit, and names the test that was running.
_MINUTES_TO_REPORT = 5
# A site or a user may set these for all jobs, as in SBATCH_ACCOUNT.
_WHERE_AND_WHO = ("account", "partition", "qos", "reservation", "constraint", "wckey")
# Any of these takes the place of the option that the job implies. Slurm refuses some of them together.
_ALTERNATIVES = {
    "gres": ("gpus", "gpus-per-node", "gpus-per-task", "gpus-per-socket"),
    "mem": ("mem-per-cpu", "mem-per-gpu"),
    "cpus-per-task": ("cpus-per-gpu",),
}


def sbatch_options(plan: Plan) -> SbatchRequest:
    given: dict[str, str | bool] = {name: value or True for name, value in plan.options.slurm or ()}
    implied = {
        name: value
        for name, value in _implied(plan).items()
        if not given.keys() & set(_ALTERNATIVES.get(name, ()))
    }
    from_shell = {
        name: value for name in _WHERE_AND_WHO if (value := os.environ.get(f"SBATCH_{name.upper()}"))
    }
    return implied | from_shell | given


@contextmanager
def without_sbatch_variables() -> Iterator[list[str]]:
    """sbatch lets them override a script's options. Yields the names of those that the request lacks."""
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("SBATCH_")}
    try:
        yield sorted(name for name in hidden if name.removeprefix("SBATCH_").lower() not in _WHERE_AND_WHO)
    finally:
        os.environ.update(hidden)


def as_arguments(request: SbatchRequest) -> list[str]:
    return [f"--{name}" if value is True else f"--{name}={value}" for name, value in request.items()]


def describe_request(plan: Plan) -> Iterator[str]:
    array = [f"--array=0-{plan.options.shards - 1}"] if plan.options.shards > 1 else []
    yield "==> slurm"
    yield "    Fetches the sources, packages and toolchains here, and runs the job offline on a node:"
    yield f"    $ {shlex.join(['sbatch', *as_arguments(sbatch_options(plan)), *array])}\n"


def _implied(plan: Plan) -> dict[str, str | bool]:
    job, options = plan.job, plan.options
    devices = job.needs.devices if plan.runs_on.device else 0
    cores = max(_CORES, _CORES * devices, options.ranks, *(phase.workers for phase in plan.phases))
    minutes = job.workflow.timeout_minutes or _MINUTES
    if options.timeout:
        minutes = math.ceil(options.timeout / 60) + _MINUTES_TO_REPORT
    request: dict[str, str | bool] = {
        "job-name": f"dsci-{job.name}",
        "nodes": "1",
        "ntasks": "1",
        "cpus-per-task": str(cores),
        # Files in /dev/shm count as the job's memory.
        "mem": f"{cores * _GIB_PER_CORE + (job.needs.shared_memory_gib if devices else 0)}G",
        "time": str(minutes),
        # A second start would hide what ended the first.
        "no-requeue": True,
        # DSCI_HOME and its like must reach the node.
        "export": "ALL",
    }
    if devices:
        request["gres"] = f"{'gpu' if plan.runs_on.device.endswith('GPU') else plan.runs_on.name}:{devices}"
    return request
