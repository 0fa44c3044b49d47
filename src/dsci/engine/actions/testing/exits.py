"""Judging how a pytest ended, apart from the results of its tests."""

import re
from pathlib import Path

from dsci.engine.actions.command_failure import python_exception
from dsci.engine.actions.testing.events import PytestRun
from dsci.engine.core.shell import Finished
from dsci.host.console import without_colour
from dsci.model.errors import Failure

# Passed, some failed, none collected.
_ORDINARY_EXITS = (0, 1, 5)
_USAGE_ERROR = 4
_SHOWN_LINES = 30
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


def unimportable_named_files(run: PytestRun, finished: Finished) -> set[str]:
    """If a test is named in a file that cannot be imported, pytest runs no other file's tests either."""
    is_refused = finished.outcome.status == _USAGE_ERROR
    return {
        case.file
        for case in run.finished.values()
        if is_refused and case.is_file and case.outcome == "failed"
    }


def broken(run: PytestRun, finished: Finished, left: int, folder: Path, root: Path) -> Failure:
    """pytest ran in `folder`, in the project at `root`."""
    # Most often DeepSpeed cannot be imported. pytest-randomly does that, for its seed, before any test file.
    has_not_begun = run.selected is None and not run.activities and not run.stopped
    if has_not_begun and (cause := python_exception(finished, folder, root)):
        message = f"pytest could not start: {cause.message}"
        return Failure(message, detail=cause.detail, file=cause.file, line=cause.line)
    unrun = f" {left} tests did not run." if left else ""
    return Failure(f"{run.ending.rstrip('.')}.{unrun}", detail=_last_words(finished))


def failure_at_exit(run: PytestRun, finished: Finished, phase: str) -> Failure | None:
    """If pytest died after its last test, or was ended in an exit handler that might yet have failed."""
    if run.ended_after and not run.only_waited:
        return Failure(
            f"{_was_ended(run, phase)}: an exit handler was still running.", detail=run.stack_at_exit
        )
    if not _died_after_its_tests(run, finished):
        return None
    message = f"After the last test of {phase}, {run.ending.rstrip('.')}."
    return Failure(message, detail=_last_words(finished))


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


def _last_words(finished: Finished) -> str:
    """Python's report of a crash starts with the innermost call, so its end says little."""
    crashes = [index for index, line in enumerate(finished.lines) if line.startswith("Fatal Python error")]
    if not crashes:
        return "\n".join(finished.lines[-_SHOWN_LINES:])
    report = [line for line in finished.lines[max(0, crashes[-1] - 5) :] if 'File "<' not in line]
    return "\n".join(report[: _SHOWN_LINES // 2])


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
