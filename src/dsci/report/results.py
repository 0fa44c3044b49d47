"""A run's record together with its tests, and the verdict that both support."""

import os
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from dsci.host.runs import load_record
from dsci.model.errors import Failure
from dsci.model.job import DEEPSPEED
from dsci.model.record import Cause, Counts, PhaseResult, Record
from dsci.report.grouping import FailureGroups
from dsci.report.junit import Case, read_cases
from dsci.report.plain import last_lines

_TAIL_BYTES = 32_000
_TAIL_LINES = 25


@dataclass
class Results:
    folder: Path
    record: Record
    cases: list[Case] = field(default_factory=list)
    failures: FailureGroups = field(default_factory=FailureGroups)


def load_results(folder: Path) -> Results:
    results = Results(folder, load_record(folder))
    for phase in results.record.phases:
        if phase.junit:
            _read_phase(results, phase)
    _explain_with_logs(results)
    return results


def count(cases: list[Case]) -> Counts:
    outcomes = Counter(case.outcome for case in cases)
    flaky = sum(bool(case.flaky) for case in cases)
    return Counts(outcomes["passed"], outcomes["failed"], outcomes["skipped"], flaky)


def _read_phase(results: Results, phase: PhaseResult) -> None:
    record, first = results.record, len(results.cases)
    try:
        for case in read_cases(results.folder / phase.junit):
            case.phase = phase.name
            if case.outcome == "failed":
                if phase.project != DEEPSPEED:
                    case.file, case.line = "", 0
                results.failures.add(case)
                case.traceback = ""
            results.cases.append(case)
    except Failure as damage:
        if phase.status == "running":
            return
        message = f"The test results of phase {phase.name} are incomplete: {damage}."
        if phase.status == "passed":
            phase.status = "failed"
            record.causes.append(Cause(message, "Download the run again, or repeat it."))
        else:
            record.notes.append(message)
        if phase.tests == Counts():
            phase.tests = count(results.cases[first:])
    else:
        phase.tests = count(results.cases[first:])
        if phase.tests.failed and phase.status == "passed":
            phase.status = "failed"
    if phase.status == "failed" and record.status == "passed":
        record.status = "failed"


def _explain_with_logs(results: Results) -> None:
    record = results.record
    failed = {step.name: step for step in record.steps if step.status == "failed"}
    if record.status == "failed" and not record.causes and not results.failures.biggest_first():
        record.causes = [Cause(f"The step {name} failed.", step=name) for name in failed]
        record.causes = record.causes or [Cause("The run failed, and its record does not say why.")]
    for cause in record.causes:
        if cause.step in failed and failed[cause.step].log and not (cause.detail or cause.cure or cause.file):
            cause.detail = _tail(results.folder / failed[cause.step].log)


def _tail(log: Path) -> str:
    try:
        with log.open("rb") as stream:
            stream.seek(max(0, stream.seek(0, os.SEEK_END) - _TAIL_BYTES))
            return last_lines(stream.read(_TAIL_BYTES).decode(errors="replace"), _TAIL_LINES)
    except OSError as error:
        return f"{log.name} cannot be read ({error.strerror})."
