"""A run with `--container` or `--slurm`, from its first record to its last."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from dsci.engine.core.log import RunLog
from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import Command, Shell, open_shell
from dsci.engine.lifecycle import ending_recorded, interruptible, new_record
from dsci.model.errors import Failure
from dsci.model.record import Record
from dsci.remote.container.choice import ENGINES
from dsci.remote.container.prepare import describe_container, prepare_container
from dsci.remote.container.wait import run_and_wait
from dsci.remote.handover import DSCI, RUN_FOLDER, job_arguments
from dsci.remote.merge_records import RunPart, merge_records, parts_of
from dsci.remote.place import Host, Place
from dsci.remote.slurm.request import describe_request, sbatch_options
from dsci.remote.slurm.submission import check_slurm, slurm_lacks, submit_and_follow
from dsci.store.home import in_use
from dsci.store.runs import save_record

_FETCH = ("-m", "dsci.remote.fetch")


class _LogUntilHandover(RunLog):
    def save(self) -> None:
        """Its own verdict says only that the job was sent off, and must never be stored."""
        if self.record.status == "running":
            super().save()


def run_remotely(
    plan: Plan, command_start: Sequence[str], on_start: Callable[[Path], None]
) -> tuple[Path, Record]:
    """Like `run_job`."""
    plan.home.check()
    own = new_record(plan, command_start)
    folder = plan.home.runs / own.id
    log = _LogUntilHandover(folder, own, plan.options)
    parts = parts_of(folder, plan.options.shards)
    with in_use(folder), open_shell(log, plan.options.offline) as shell:
        log.save()
        on_start(folder)
        # The job's deadline is kept on the other side, so waiting in a queue does not count.
        with ending_recorded(log, folder / "temporary"), interruptible(None):
            _send(plan, log, shell, parts)
        own.seconds = log.elapsed()
        record = merge_records(own, folder, parts)
        save_record(folder, record, log.redactor)
    return folder, record


def describe_remote(plan: Plan) -> Iterator[str]:
    """For `--dry-run`, above the steps of the job itself."""
    if plan.options.container is not None:
        yield from describe_container(plan)
    if plan.options.slurm is not None:
        yield from describe_request(plan)
    yield "There the job takes these steps, shown as they would be on this machine."


def diagnose_remote() -> Iterator[str]:
    """For `doctor`. Only what is installed: a daemon that is down can take a minute to say so."""
    engines = ", ".join(filter(shutil.which, ENGINES))
    found = f"installed: {engines}" if engines else f"None of {', '.join(ENGINES)} is installed."
    lacks = " ".join(f"{cause.message} {cause.cure}" for cause in slurm_lacks())
    yield "\nElsewhere"
    yield f"  {'--container':16}{found}"
    yield f"  {'--slurm':16}{lacks or 'installed: sbatch, submitit'}"


def _send(plan: Plan, log: RunLog, shell: Shell, parts: list[RunPart]) -> None:
    if plan.options.slurm is None:
        with log.step("image"):
            container = prepare_container(plan, shell)
        with log.step("container"):
            run_and_wait(
                container, log, [*DSCI, "run", *job_arguments(plan)], {RUN_FOLDER: str(log.folder)}, parts[0]
            )
        return
    request = sbatch_options(plan)
    with log.step("check cluster"):
        check_slurm(shell, request)
    place: Place = Host(plan.project.typed_in)
    if plan.options.container is not None:
        with log.step("image"):
            place = prepare_container(plan, shell)
    with log.step("fetch on the login node"):
        _fetch(plan, shell, place)
    with log.step("slurm"):
        submit_and_follow(plan, shell, place, request, parts)


def _fetch(plan: Plan, shell: Shell, place: Place) -> None:
    start = place.without_devices().start_python([*_FETCH, *job_arguments(plan)], {}, os.environ)
    finished = replace(shell, variables=start.variables).attempt(Command(start.arguments, start.cwd))
    if not finished.ok:
        raise Failure("Fetching on the login node failed.", detail="\n".join(finished.lines[-30:]))
