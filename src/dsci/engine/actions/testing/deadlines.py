"""Holding each test to its deadline, from outside pytest."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from dsci.engine.actions.testing.events import Activity, PytestRun
from dsci.engine.actions.testing.stacks import describe_processes, has_crashed, is_alive
from dsci.host import watchdog
from dsci.host.supervisor import in_background

# pytest's start and a file's import may take this long, however short the tests' deadline is.
LEAST_SECONDS_TO_START = 120.0
# Once a rank has failed, the others usually wait for it for ever.
SECONDS_AFTER_A_RANK_FAILED = 20.0
_SECONDS_FOR_A_WORKER_TO_GO_ON = 15.0
_POLL_SECONDS = 0.25
_POLL_SECONDS_AT_A_PROMPT = 0.03


class Deadlines:
    """Follows a run's events while its pytest runs, and ends whatever is overdue."""

    def __init__(
        self,
        run: PytestRun,
        stacks: Path,
        seconds: float,
        say: Callable[[str], None],
        on_events: Callable[[], None] = lambda: None,
    ) -> None:
        self._on_events = on_events
        self._run = run
        self._stacks = stacks
        self._seconds = seconds
        self._seconds_to_start = max(seconds, LEAST_SECONDS_TO_START)
        self._say = say
        # When each of these was first seen, by the `id()` of its activity.
        self._began: dict[int, float] = {}
        self._rank_failed: dict[int, float] = {}
        self._ended: dict[int, float] = {}
        self._last_busy = time.monotonic()
        # Set when all of pytest must end, because it hangs outside any test.
        self.stalled = threading.Event()

    @contextmanager
    def enforced(self) -> Iterator[None]:
        def watch(done: threading.Event) -> None:
            try:
                while not done.wait(
                    _POLL_SECONDS_AT_A_PROMPT if self._run.debugger_output else _POLL_SECONDS
                ):
                    self._look()
                    self._on_events()
            except BaseException:
                # An unwatched pytest could hang the job.
                self.stalled.set()
                raise

        try:
            with in_background(watch):
                yield
        finally:
            self._run.read_new_events()
            self._find_crashed_ranks()

    def _find_crashed_ranks(self) -> None:
        for activity in self._run.activities:
            ranks = activity.children & self._run.ranks.keys()
            activity.rank_died |= any(has_crashed(self._stacks / str(pid)) for pid in ranks)

    def _look(self) -> None:
        run = self._run
        bytes_read = run.bytes_read
        run.read_new_events()
        # pytest ends by itself when its own debugger is quit.
        if (run.quit and not run.stopped) or run.doubt:
            self.stalled.set()
        under_way = [activity for activity in run.under_way.values() if is_alive(activity.worker)]
        now = time.monotonic()
        if under_way or run.bytes_read > bytes_read:
            self._last_busy = now
        elif now - self._last_busy > self._seconds_to_start:
            run.stopped = f"it did nothing for {self._seconds_to_start:g} s, outside any test"
            self.stalled.set()
        for activity in under_way:
            if activity.overdue:
                if now - self._ended[id(activity)] > _SECONDS_FOR_A_WORKER_TO_GO_ON:
                    watchdog.end(self._with_descendants([activity.worker]), grace=0)
            elif reason := self._why_overdue(activity, now):
                self._end(activity, reason)
                # Reading the stacks took time, in which the other workers went on.
                return

    def _why_overdue(self, activity: Activity, now: float) -> str:
        # Only a person can be waited for. A pipe that never answers must not hang the job.
        if activity.debugged and os.isatty(0):
            return ""
        seconds = self._seconds_to_start if activity.is_file else self._seconds
        if now - self._began.setdefault(id(activity), now) > seconds:
            return (
                f"{'Importing this file' if activity.is_file else 'The test'} hung: it ran past {seconds:g} s"
            )
        if not activity.distributed:
            return ""
        ranks = self._run.ranks
        failed = [f"Rank {error.rank} failed" for error in activity.errors if error.rank]
        failed += [
            f"Rank {ranks[pid]} died" for pid in activity.children if pid in ranks and not is_alive(pid)
        ]
        if not failed:
            self._rank_failed.pop(id(activity), None)
        elif now - self._rank_failed.setdefault(id(activity), now) > SECONDS_AFTER_A_RANK_FAILED:
            return f"{failed[0]}, and the test went on waiting"
        return ""

    def _end(self, activity: Activity, reason: str) -> None:
        # A forked test's ranks are children of its worker's forkserver, which the next test needs.
        roots = [activity.fork, *activity.children] if activity.fork else [activity.worker]
        own = set(self._with_descendants([activity.worker]))
        processes = [process for process in self._with_descendants(roots) if process in own]
        dead = [pid for pid in activity.children if pid in self._run.ranks and not is_alive(pid)]
        names = {pid: f"Rank {rank}" for pid, rank in self._run.ranks.items()}
        names[activity.fork or activity.worker] = "The test's own process"
        activity.overdue = reason
        activity.stacks = describe_processes(processes, dead, names, self._stacks)
        activity.rank_died = bool(dead)
        self._say(f"{activity.id}: {reason}. Ending it.\n{activity.stacks}")
        self._ended[id(activity)] = time.monotonic()
        # Asking for the stacks may have woken the test, and its worker may be at the next one by now.
        self._run.read_new_events()
        if self._run.under_way.get(activity.worker) is activity:
            if activity.is_file:
                # xdist would replace the worker, only to hang on the same file.
                self.stalled.set()
            watchdog.end(processes, grace=0)

    def _with_descendants(self, pids: list[int]) -> list[psutil.Process]:
        """The fork that works for a stand-in counts as its child."""
        found: list[psutil.Process] = []
        for pid in pids:
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                family = [process, *process.children(recursive=True)]
                forks = [self._run.forks[member.pid] for member in family if member.pid in self._run.forks]
                found += [*family, *self._with_descendants(forks)]
        return list(dict.fromkeys(found))
