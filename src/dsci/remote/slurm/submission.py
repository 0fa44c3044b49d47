"""Submitting a run, or its shards as one job array, and judging how Slurm ended them."""

import contextlib
import importlib.util
import io
import os
import shutil
import signal
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NoReturn

from dsci.engine.core.log import Log
from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import Command, Shell
from dsci.model.errors import Failure
from dsci.model.record import Cause
from dsci.remote.handover import DSCI, RUN_FOLDER, job_arguments
from dsci.remote.merge_records import RunPart
from dsci.remote.place import Place
from dsci.remote.slurm.follow import Submitted, follow
from dsci.remote.slurm.queue import FORGOTTEN
from dsci.remote.slurm.request import SbatchRequest, as_arguments, without_sbatch_variables

_CHANGE_THE_REQUEST = "Give sbatch's options after --slurm, as in --slurm partition=gpu account=lab mem=32G."
_CANCEL_SECONDS = 4
# How long NFS may keep showing an old file after another machine has replaced it.
_FILE_SYSTEM_SECONDS = 60


def slurm_lacks() -> Iterator[Cause]:
    if not shutil.which("sbatch"):
        yield Cause("sbatch is not installed.", "Type the command on a login node of the cluster.")
    if not importlib.util.find_spec("submitit"):
        yield Cause(
            "submitit is not installed.", "Install deepspeed-ci with its extra: pip install '.[slurm]'."
        )


def check_slurm(shell: Shell, request: SbatchRequest) -> None:
    """Learn of a wrong partition or account now, not after minutes of downloads."""
    for cause in slurm_lacks():
        raise Failure(cause.message, cause.cure)
    if "%" in str(shell.log.folder):
        raise Failure(
            "DSCI_HOME has a % in its path, which Slurm takes for a placeholder.", "Choose another."
        )
    trial = Command(["sbatch", "--test-only", *as_arguments(request), "--wrap=true"])
    with without_sbatch_variables() as ignored:
        answer = replace(shell, variables=dict(os.environ)).attempt(trial, timeout=120, live=False)
    if ignored:
        shell.log.note(f"Ignored {', '.join(ignored)}: give such options after --slurm.")
    if not answer.ok:
        raise _refusal(request, answer.text)


def submit_and_follow(
    plan: Plan, shell: Shell, place: Place, request: SbatchRequest, parts: list[RunPart]
) -> None:
    log = shell.log
    # A Ctrl-C must wait until there is a job to cancel.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM, signal.SIGHUP))
    jobs: list[Submitted] = []
    try:
        try:
            jobs = _submit(plan, shell, place, request, parts)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
        log.tell(f"Submitted as Slurm job {jobs[0].id.partition('_')[0]}: {' '.join(as_arguments(request))}")
        follow(shell, jobs)
    except BaseException:
        _cancel(shell, jobs)
        raise
    finally:
        # They hold the values of --env.
        for call in log.folder.glob("slurm/*.pkl"):
            call.unlink()
    nodes = sorted({job.state.node for job in jobs} - {""})
    log.note(f"Slurm job {jobs[0].id.partition('_')[0]}, on {', '.join(nodes) or 'no node'}.")
    log.conclude(", ".join(dict.fromkeys(str(job.state) for job in jobs)))
    await_records(log, jobs)
    for job in jobs:
        if cause := job.state.interruption(job.title) or _unfinished(job):
            log.fail(cause)


def _submit(
    plan: Plan, shell: Shell, place: Place, request: SbatchRequest, parts: list[RunPart]
) -> list[Submitted]:
    import submitit
    from submitit.core.utils import FailedJobError

    executor = submitit.SlurmExecutor(shell.log.folder / "slurm")
    executor.update_parameters(
        wckey=None,
        stderr_to_stdout=True,
        use_srun=False,
        # Otherwise bash ends at SIGTERM, and Slurm kills the job before it has finished its record.
        setup=["trap : TERM"],
        # submitit's warning of the time limit, SIGUSR2, would kill the job. This signal does nothing.
        additional_parameters={name.replace("-", "_"): value for name, value in request.items()}
        | {"signal": "URG@0"},
    )
    calls = [
        partial(
            _exec_job,
            place,
            [*DSCI, "run", *job_arguments(plan, part.shard, offline=True)],
            {RUN_FOLDER: str(part.folder)},
        )
        for part in parts
    ]
    try:
        # submitit prints sbatch's complaint as well as raising it.
        with contextlib.redirect_stderr(io.StringIO()), without_sbatch_variables():
            jobs = executor.submit_array(calls)
    except FailedJobError as error:
        raise _refusal(request, str(error)) from error
    return [Submitted(job.job_id, part, job.paths.stdout) for job, part in zip(jobs, parts, strict=True)]


def _exec_job(place: Place, arguments: Sequence[str], added: Mapping[str, str]) -> NoReturn:
    """On the node: replace submitit's process, which would ignore SIGTERM and requeue a preempted job."""
    # With these, DeepSpeed's launcher and other libraries behave otherwise than on a runner.
    slurms = ("SLURM", "SUBMITIT_")
    outer = {name: value for name, value in os.environ.items() if not name.startswith(slurms)}
    place.prepare_node()
    start = place.start_python(arguments, added, outer)
    os.chdir(start.cwd)
    os.execvpe(start.arguments[0], start.arguments, start.variables)


def _refusal(request: SbatchRequest, words: str) -> Failure:
    return Failure(f"Slurm refuses {' '.join(as_arguments(request))}.", _CHANGE_THE_REQUEST, detail=words)


def _cancel(shell: Shell, jobs: list[Submitted]) -> None:
    if not jobs:
        return
    submission = jobs[0].id.partition("_")[0]
    if shell.attempt(Command(["scancel", submission]), timeout=30, live=False).ok:
        shell.log.note(f"Cancelled Slurm job {submission}.")
        follow(shell, jobs, _CANCEL_SECONDS)
    else:
        shell.log.note(f"Slurm job {submission} may still be running: `scancel {submission}` failed.")


def await_records(log: Log, jobs: list[Submitted]) -> None:
    """However a job has ended, the last version of its record may still be on its way here."""
    # A job that Slurm has forgotten may have run between two questions.
    started = [job for job in jobs if job.state.node or job.state.name == FORGOTTEN]
    for second in range(_FILE_SYSTEM_SECONDS):
        if all(job.part.has_ended() for job in started):
            return
        if not second:
            log.tell(f"Waiting up to {_FILE_SYSTEM_SECONDS} s for the file system to show the job's record.")
        time.sleep(1)


def _unfinished(job: Submitted) -> Cause | None:
    if job.part.has_ended():
        return None
    if not job.output.exists():
        return Cause(
            f"Slurm job {job.title} wrote nothing to {job.output.parent}.",
            "Set DSCI_HOME to a folder that the compute nodes share with this machine.",
        )
    when = "finished" if job.part.record() else "started"
    return Cause(
        f"Slurm job {job.title} ended before the run had {when}: {job.state}.",
        "" if job.part.record() else "The nodes must see the checkout and this Python at the same paths.",
        detail="\n".join(job.output.read_text(errors="replace").splitlines()[-30:]),
    )
