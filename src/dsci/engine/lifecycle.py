"""A run from its first record to its last, however it ends."""

import itertools
import os
import signal
import tarfile
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from pathlib import Path
from types import FrameType
from typing import TypeVar

from dsci.engine.core.log import RunLog
from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import open_shell
from dsci.engine.core.step import Step
from dsci.engine.steps import run_steps
from dsci.host.files import digest, empty_folder, remove
from dsci.model.errors import Cancelled, Failure, OutOfTime, UsageError
from dsci.model.record import NOTHING_PASSED_IN_THE_BUDGET, Cause, Record, job_command
from dsci.model.source import Checkout
from dsci.store.home import commands_running, in_use, unused
from dsci.store.runs import new_run_id
from dsci.store.system_errors import explain_causes, explain_system_error

T = TypeVar("T")
_RESERVED_BYTES = 1 << 19
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGALRM)


def run_job(
    plan: Plan,
    command_start: Sequence[str],
    on_start: Callable[[Path], None],
    last_step: str = "",
    keeps_mistyped: bool = True,
) -> tuple[Path, Record]:
    """Perform a plan's steps, and give the run's folder and record.

    `command_start`, such as `dsci run JOB`, begins the record's command that repeats the run.
    With a `last_step`, no step starts after the one of that name.
    Without `keeps_mistyped`, a UsageError is raised, and leaves no run.
    """
    plan.home.check()
    options, record = plan.options, new_record(plan, command_start)
    folder = plan.run_folder or plan.home.runs / record.id
    log = RunLog(folder, record, options)
    checkout = plan.source.path if isinstance(plan.source, Checkout) else None
    with (
        _deleted_if_mistyped(folder),
        in_use(folder),
        claimed_workspace(plan) as plan,
        open_shell(log, options.offline, plan.workspace.root) as shell,
    ):
        log.is_brief, log.own_paths = plan.is_interactive and not log.verbose, plan.own_paths
        log.save()
        on_start(folder)
        with (
            ending_recorded(log, plan.workspace.temporary, keeps_mistyped, checkout),
            interruptible(options.timeout),
            suppress(_LastStepDone),
        ):
            run_steps(plan, shell, _RecordingStepRunner(log, last_step))
            _check_that_something_ran(plan, log)
    return folder, record


def new_record(plan: Plan, command_start: Sequence[str]) -> Record:
    started = datetime.now(timezone.utc)
    options = plan.options
    return Record(
        id=new_run_id(plan.job.name, started),
        job=plan.job.name,
        stack=plan.stack.name,
        started=started.isoformat(timespec="seconds"),
        rehearsal=plan.is_rehearsal,
        partial=plan.is_partial,
        install_only=plan.checks_nothing,
        identity=plan.identity,
        accelerator=plan.runs_on.name,
        ranks=options.ranks,
        accepts_loss=options.accept_loss,
        shard="/".join(map(str, options.shard or ())),
        definition=digest(plan.job) if options.shard else "",
        repeat=job_command(command_start, options),
        options=options,
        pytest_arguments=list(options.pytest_arguments),
    )


@contextmanager
def _deleted_if_mistyped(folder: Path) -> Iterator[None]:
    try:
        yield
    except UsageError:
        remove(folder)
        raise


class _LastStepDone(Exception):
    """The last step that was asked for is over."""


@dataclass(frozen=True)
class _RecordingStepRunner:
    log: RunLog
    last_step: str = ""

    def __call__(self, step: Step[T], independent: bool = False) -> T:
        if any(done.name == self.last_step for done in self.log.record.steps):
            raise _LastStepDone
        with self.log.step(step.name):
            try:
                return step.perform()
            except Failure as failure:
                if not independent or isinstance(failure, UsageError):
                    raise
                self.log.fail(failure.cause)
                return step.dry_result()


@contextmanager
def claimed_workspace(plan: Plan) -> Iterator[Plan]:
    """The plan with the first workspace that no other run is using."""
    for slot in itertools.count():
        plan = replace(plan, slot=slot)
        with unused(plan.workspace.root) as is_free:
            if is_free:
                with commands_running(plan.workspace.root):
                    empty_folder(plan.workspace.temporary)
                os.utime(plan.workspace.root)
                try:
                    yield plan
                finally:
                    remove(plan.workspace.temporary)
                return


def _check_that_something_ran(plan: Plan, log: RunLog) -> None:
    if plan.options.install_only:
        log.note("--install-only: nothing was verified or tested.")
    elif plan.checks_nothing:
        log.note("pytest only listed, and ran no test.")
    # These causes belong to no one step.
    phases, causes, options = log.record.phases, log.record.causes, plan.options
    if not phases or any(phase.tests.passed or phase.status == "failed" for phase in phases):
        return
    # Every affected test had its turn. The report says so if there was none.
    if any(phase.left_out for phase in phases) and not log.record.unreached:
        return
    if options.shard and options.shard[1] > 1:
        log.note("No test of this shard's share ran. The merged report fails if that is so in every shard.")
    elif options.budget and any(phase.tests.skipped for phase in phases):
        causes.append(Cause(NOTHING_PASSED_IN_THE_BUDGET, "Raise --budget, or name the tests to run."))
    elif options.pytest_arguments or not options.budget:
        may_be_marked = plan.pytest.tests and not (
            plan.pytest.has("-m", "-k") or any(one.tests.skipped for one in phases)
        )
        cure = "If pytest.ini leaves out their marker, choose it with -m." if may_be_marked else ""
        causes.append(Cause("No test passed: the options select none that ran.", cure))


@contextmanager
def ending_recorded(
    log: RunLog, temporary: Path, keeps_mistyped: bool = True, checkout: Path | None = None
) -> Iterator[None]:
    record = log.record
    with suppress(OSError), (temporary / "room-for-the-record").open("wb") as reserve:
        os.posix_fallocate(reserve.fileno(), 0, _RESERVED_BYTES)
    try:
        yield
    except Failure as failure:
        if isinstance(failure, UsageError) and not keeps_mistyped:
            raise
        log.fail(failure.cause)
    except Cancelled as cancelled:
        record.status = "cancelled"
        log.fail(Cause(str(cancelled)))
    except OutOfTime as late:
        log.fail(Cause(str(late), "Raise --timeout if the job needs longer."))
    except (OSError, tarfile.TarError, EOFError) as error:
        log.fail(explain_system_error(error, checkout).cause)
    except Exception as error:
        log.fail(Cause(f"deepspeed-ci has a bug: {error!r}", detail=traceback.format_exc()))
    if record.status == "running":
        failed = record.causes or any(step.status != "passed" for step in record.steps)
        record.status = "failed" if failed else "passed"
    if record.status == "failed" and explain_causes(record.causes):
        # A disk is full. This frees the room that the record needs.
        remove(temporary)
    log.save()


@contextmanager
def interruptible(timeout: float | None) -> Iterator[None]:
    """Turn the first signal, or the deadline, into an exception. Later ones must not cut the clean-up."""

    def ignore_signals() -> None:
        signal.setitimer(signal.ITIMER_REAL, 0)
        for number in _SIGNALS:
            # Not SIG_IGN, which the next job's commands would inherit.
            signal.signal(number, lambda *_: None)

    def interrupt(number: int, _frame: FrameType | None) -> None:
        ignore_signals()
        if number == signal.SIGALRM:
            raise OutOfTime(f"The job ran past its deadline of {timeout:g} s.")
        raise Cancelled(f"The run was cancelled by {signal.Signals(number).name}.")

    for number in _SIGNALS:
        # Under nohup, a hang-up is no reason to stop.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, interrupt)
    signal.setitimer(signal.ITIMER_REAL, timeout or 0)
    try:
        yield
    finally:
        ignore_signals()


@contextmanager
def signals_restored() -> Iterator[None]:
    """`run_job` leaves signals ignored, so that the report gets written. This ends that."""
    before = {number: signal.getsignal(number) for number in _SIGNALS}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
