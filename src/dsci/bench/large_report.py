"""How long `dsci report` takes on a very large run, and how much memory it needs."""

import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

from dsci.model.errors import Failure
from dsci.model.record import Cause, PhaseResult, Record, Status, StepResult
from dsci.report.formats import FORMATS
from dsci.report.history import Past, remember
from dsci.report.results import load_results
from dsci.store.home import Home
from dsci.store.runs import new_run_id, save_record

_JOB = "large"
_TRACEBACK = "    hidden = model(batch)\n\nunit/common.py:273: in _launch\n" * 30
# Linux gives a new process its parent's peak memory as a floor, so a small parent starts the command.
_MEASURE = """
import resource, subprocess, sys, time
started = time.monotonic()
subprocess.run(sys.argv[2:], stdout=open(sys.argv[1], "wb"), check=True)
print(time.monotonic() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@dataclass(frozen=True)
class ReportCost:
    format: str
    seconds: float
    peak_mib: float
    output_bytes: int


def measure_large_report(tests: int = 100_000, log_bytes: int = 10**9) -> list[ReportCost]:
    """Report, in each format, a failed run that follows a green one of the same size."""
    with tempfile.TemporaryDirectory(prefix="dsci-bench-") as scratch:
        home = Home(Path(scratch))
        write_large_runs(home, tests, log_bytes)
        return [_measure(home, format) for format in FORMATS]


def write_large_runs(home: Home, tests: int, log_bytes: int) -> Path:
    """Of the failed run's tests, a tenth fail with long tracebacks and a tenth skip. Gives its folder."""
    now = datetime.now(timezone.utc)
    green = _write_run(home, now - timedelta(days=1), tests, failing=False)
    remember(home, load_results(green), Past())
    folder = _write_run(home, now, tests, failing=True)
    block = b"unit/runtime/test_engine.py::test_step PASSED, and what the test printed\n" * 10_000
    with (folder / "logs" / "tests.log").open("wb") as log:
        while (left := log_bytes - log.tell()) > 0:
            log.write(block[:left])
    return folder


def _write_run(home: Home, started: datetime, tests: int, *, failing: bool) -> Path:
    status: Status = "failed" if failing else "passed"
    record = Record(
        id=new_run_id(_JOB, started),
        job=_JOB,
        status=status,
        started=started.isoformat(),
        seconds=3600,
        repeat=["nox", "-s", _JOB],
        # With no detail of its own, this cause makes the report open the log.
        causes=[Cause("pytest ended early.", step="tests")] if failing else [],
        steps=[StepResult("tests", status, seconds=3600, log="logs/tests.log")],
        packages={f"package-{number}": f"1.{failing and number < 5:d}" for number in range(200)},
        phases=[PhaseResult("unit", status, junit="junit/unit.xml")],
    )
    folder = home.runs / record.id
    for name in ("logs", "junit"):
        (folder / name).mkdir(parents=True)
    with (folder / "junit" / "unit.xml").open("w", encoding="utf-8") as junit:
        junit.write("<testsuites><testsuite>")
        junit.writelines(_case(number, failing) for number in range(tests))
        junit.write("</testsuite></testsuites>")
    save_record(folder, record)
    return folder


def _case(number: int, failing: bool) -> str:
    file = f"unit/runtime/area_{number % 40}/test_part_{number % 500}.py"
    name = f"test_matches_reference[dtype{number % 3}-{number}-4096]"
    result = ""
    if number % 10 == 1:
        result = f'<skipped message="needs {number % 8} devices"/>'
    elif number % 10 == 0 and failing:
        message = f"RuntimeError: kernel_{number % 70} returned {number} elements at 0x{number:012x}"
        result = f"<failure message={quoteattr(message)}>{escape(_TRACEBACK)}E   {message}</failure>"
    return (
        f'<testcase name="{name}" file="tests/{file}" line="{number % 300 + 1}" time="{number % 997 / 100}">'
        f'<properties><property name="nodeid" value="{file}::TestPart::{name}"/></properties>'
        f"{result}</testcase>"
    )


def _measure(home: Home, format: str) -> ReportCost:
    output = home.root / f"report.{format}"
    command = [sys.executable, "-c", "from dsci.cli import main; main()", "report", "--format", format]
    finished = subprocess.run(
        [sys.executable, "-c", _MEASURE, str(output), *command],
        env={**os.environ, "DSCI_HOME": str(home.root)},
        capture_output=True,
        text=True,
    )
    if finished.returncode:
        raise Failure(f"The {format} report failed.", detail=finished.stderr)
    seconds, peak = map(float, finished.stdout.split())
    # macOS counts bytes, and Linux KiB.
    peak_mib = peak / (2**20 if sys.platform == "darwin" else 2**10)
    return ReportCost(format, seconds, peak_mib, output.stat().st_size)
