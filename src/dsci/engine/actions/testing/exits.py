"""Judging how a pytest ended, apart from the results of its tests."""

import re

from dsci.engine.actions.testing.events import PytestRun
from dsci.engine.core.shell import Finished
from dsci.host.console import without_colour
from dsci.model.errors import Failure

# Passed, some failed, none collected.
_ORDINARY_EXITS = (0, 1, 5)
_USAGE_ERROR = 4
_COMPLAINT = re.compile(r"^ERROR: (?:usage: .*\n.*?: error: )?(.+)", re.MULTILINE)


def ended_well(run: PytestRun, finished: Finished) -> bool:
    has_failure = any(case.outcome == "failed" for case in run.finished.values())
    status = finished.outcome.status
    return not run.stopped and status in _ORDINARY_EXITS and (status != 1 or has_failure)


def usage_error(run: PytestRun, finished: Finished) -> str:
    """Empty if there is none. The status is the same if conftest.py or a named file cannot be imported."""
    if finished.outcome.status != _USAGE_ERROR or run.finished:
        return ""
    complaint = _COMPLAINT.search(without_colour(finished.text))
    return complaint[1] if complaint else ""


def broken(run: PytestRun, finished: Finished, left: int) -> Failure:
    unrun = f" {left} tests did not run." if left else ""
    return Failure(f"{run.ending.rstrip('.')}.{unrun}", detail="\n".join(finished.lines[-30:]))


def failure_at_exit(run: PytestRun, finished: Finished, phase: str) -> Failure | None:
    """If pytest died after its last test, or was ended in an exit handler that might yet have failed."""
    if run.ended_after and not run.only_waited:
        return Failure(
            f"{_was_ended(run, phase)}: an exit handler was still running.", detail=run.stack_at_exit
        )
    if not _died_after_its_tests(run, finished):
        return None
    message = f"After the last test of {phase}, {run.ending.rstrip('.')}."
    return Failure(message, detail="\n".join(finished.lines[-30:]))


def notes_on_exit(run: PytestRun, phase: str) -> list[str]:
    notes = []
    if run.only_waited:
        notes.append(
            f"{_was_ended(run, phase)}: a test left a thread or process running. "
            "Plain pytest would wait for it."
        )
    if run.dead_workers > len(run.under_way):
        notes.append(f"An xdist worker of {phase} died outside any test.")
    return notes


def _was_ended(run: PytestRun, phase: str) -> str:
    return f"pytest had to be ended {run.ended_after:.0f} s after the last test of {phase}"


def _died_after_its_tests(run: PytestRun, finished: Finished) -> bool:
    if run.interrupted:
        return False
    if run.returned is not None:
        return finished.outcome.status != run.returned
    if run.selected is None or run.under_way or run.stopped:
        return False
    return run.reached_maxfail or run.finished.keys() | run.unreached >= set(run.selected)
