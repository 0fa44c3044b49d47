"""What the `dsci run` that was typed tells the one that it starts remotely."""

import os
from dataclasses import replace
from pathlib import Path

from dsci.engine.core.plan import Plan
from dsci.model.source import Release

RUN_FOLDER = "DSCI_HANDOVER_FOLDER"
WORKSPACE = "DSCI_HANDOVER_WORKSPACE"
# The remote run's last line. Its Slurm job is then about to end.
LAST_LINE = "dsci: the run has ended."
# What follows a Python to start `dsci`, whose script may not be on the other side's PATH.
DSCI = ("-c", "from dsci.cli import main; main()")


def job_arguments(plan: Plan, shard: tuple[int, int] | None = None, offline: bool = False) -> list[str]:
    """The job and its options, as they are to be typed on the other side."""
    options = plan.options
    # The other side may start in another folder, so a relative path will not do.
    source = options.source if isinstance(plan.source, Release) or not options.source else str(plan.source)
    options = replace(
        options,
        container=None,
        slurm=None,
        shards=0,
        source=source,
        shard=shard or options.shard,
        offline=offline or options.offline,
    )
    for_pytest = ["--", *options.pytest_arguments] if options.pytest_arguments else []
    return [plan.job.name, *options.arguments(), *for_pytest]


def as_handed_over(plan: Plan) -> Plan:
    """The plan with the run folder and the workspace that the other side chose, if it chose any."""
    # Taken out, so that a run which a test starts does not write to the same folder.
    folder, workspace = os.environ.pop(RUN_FOLDER, ""), os.environ.pop(WORKSPACE, "")
    return replace(plan, run_folder=Path(folder) if folder else None, workspace_suffix=workspace)
