"""`dsci report --list`: the recent runs, a line each."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from dsci.model.case import describe_tests
from dsci.model.errors import Failure
from dsci.report.history import total_tests
from dsci.report.outline import Table, duration
from dsci.report.plain import one_line
from dsci.report.results import load_results
from dsci.report.text import text_lines
from dsci.store.home import Home
from dsci.store.runs import run_folders

_RUNS = 20


def recent_runs(home: Home, job: str = "") -> Iterator[str]:
    """Newest first. Nothing if there is no run."""
    if rows := [_row(folder) for folder in islice(run_folders(home, job or None), _RUNS)]:
        table = Table(("Run", "Result", "Time", "Tests", "Options"), rows, _RUNS)
        yield from (line for line, _ in text_lines([table]))


def _row(folder: Path) -> tuple[str, ...]:
    try:
        # The record alone may say `passed` beside a damaged JUnit file.
        record = load_results(folder).record
    except Failure:
        return folder.name, "damaged", "", "", ""
    excused = sum(phase.excused for phase in record.phases)
    tests = describe_tests(total_tests(record), excused) if record.phases else ""
    options = replace(record.options, seed=None, verbose=False).arguments()
    typed = [*options, *(["--", *record.pytest_arguments] if record.pytest_arguments else [])]
    return folder.name, record.status, duration(record.seconds), tests, one_line(shlex.join(typed), 80)
