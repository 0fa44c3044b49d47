"""One test's result, from the moment it runs to the report."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from dsci.model.record import KNOWN_FAILURE, NEEDS_A_GPU, Counts

Outcome = Literal["passed", "failed", "skipped"]
# Ends the message of a test that a signal or the job's deadline cut off.
JOB_WAS_ENDED = "the job was ended"


@dataclass(frozen=True)
class Frame:
    file: str
    line: int
    function: str
    code: str


@dataclass(frozen=True)
class ChildError:
    """An exception in a process that a test started."""

    # Empty for a process that is no rank.
    rank: str
    message: str
    traceback: str
    # Outermost first.
    frames: list[Frame]
    # How many ranks there were, if the process knew.
    world_size: int = 0


@dataclass(slots=True)
class Case:
    id: str
    phase: str = ""
    outcome: Outcome = "passed"
    seconds: float = 0.0
    # The exception's message, or the reason for a skip.
    message: str = ""
    # The first failure's message, if a second try passed and the job accepts that.
    flaky: str = ""
    # Absolute while the tests run, and from the project's root in a stored run.
    file: str = ""
    line: int = 0
    traceback: str = ""
    # PASSES_ALONE or FAILS_AGAIN, if a failed test got one.
    second_try: str = ""
    # The `file:line` at which its first rank failed.
    raised_at: str = ""
    # The end of what a failed test printed.
    output: str = ""
    # The folder of the run or shard that it was read from.
    run_folder: Path | None = None

    # The rest is known only while the tests run.
    rank_errors: tuple[ChildError, ...] = ()
    # It failed more than once, as in its body and then in its clean-up.
    failed_again_later: bool = False
    overdue: bool = False
    # One of its ranks crashed or was killed, and so left no exception.
    rank_died: bool = False
    # A file that could not be collected, rather than a test.
    is_file: bool = False
    # The user has stopped it in the debugger.
    debugged: bool = False

    @property
    def is_excused(self) -> bool:
        """It failed in a way that the job expects. JUnit has no word for that but `skipped`."""
        return self.outcome == "skipped" and self.message.startswith((KNOWN_FAILURE, NEEDS_A_GPU))

    def fail(self, message: str, traceback: str, line: int = 0) -> None:
        """The first failure gives the message. Later ones are added to the traceback."""
        if self.outcome == "failed":
            self.failed_again_later = True
            self.traceback = f"{self.traceback}\n\nAfter that: {message}\n{traceback}"
        else:
            self.outcome, self.message, self.traceback = "failed", message, traceback
            self.line = line or self.line


def count(cases: list[Case]) -> Counts:
    outcomes = Counter(case.outcome for case in cases)
    flaky = sum(bool(case.flaky) for case in cases)
    return Counts(outcomes["passed"], outcomes["failed"], outcomes["skipped"], flaky)


def describe_tests(tests: Counts, excused: int = 0) -> str:
    flaky = f" ({tests.flaky:,} flaky)" if tests.flaky else ""
    words = f"{tests.failed:,} failed, {tests.passed:,} passed{flaky}, {tests.skipped - excused:,} skipped"
    return f"{words}, {excused:,} excused" if excused else words
