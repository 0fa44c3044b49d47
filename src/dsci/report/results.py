"""A run's record together with its tests, and the verdict that both support."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from dsci.model.case import Case, count
from dsci.model.errors import Failure
from dsci.model.job import DEEPSPEED
from dsci.model.record import Cause, Counts, PhaseResult, Record
from dsci.report.grouping import FailureGroups
from dsci.report.junit import read_cases
from dsci.report.plain import last_lines
from dsci.store.runs import load_record

_TAIL_BYTES = 32_000
_TAIL_LINES = 25
_DAMAGE_CURE = "Download the run again, or repeat it."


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
        elif phase.tests != Counts():
            _report_damage(results.record, phase, "are incomplete: the record names no JUnit file")
    if results.record.status == "passed":
        _check_green(results)
    _explain_with_logs(results)
    return results


def _read_phase(results: Results, phase: PhaseResult) -> None:
    record, first = results.record, len(results.cases)
    try:
        for case in read_cases(results.folder / phase.junit):
            # In the run of a whole job array, each shard has a folder of its own.
            case.phase, case.run_folder = phase.name, results.folder / Path(phase.junit).parent.parent
            if case.outcome == "failed":
                if phase.project != DEEPSPEED:
                    case.file, case.line = "", 0
                results.failures.add(case)
                case.traceback = case.output = ""
            results.cases.append(case)
    except Failure as damage:
        _report_damage(record, phase, f"are incomplete: {damage}")
        if phase.tests == Counts():
            phase.tests = count(results.cases[first:])
        return
    found = count(results.cases[first:])
    # Older records don't say.
    phase.excused = sum(case.is_excused for case in results.cases[first:])
    # In a record that says so little, zeros are only the default.
    has_counts = phase.tests != Counts() or phase.narrowed is not None
    if has_counts and found != phase.tests:
        difference = f"{Path(phase.junit).name} has {_spelled(found)}, and the record {_spelled(phase.tests)}"
        _report_damage(record, phase, f"are damaged: {difference}")
    if found.failed or not has_counts:
        phase.tests = found
    if found.failed and phase.status == "passed":
        phase.status = "failed"


def _spelled(tests: Counts) -> str:
    return ", ".join(f"{number} {name}" for name, number in vars(tests).items() if number) or "no test"


def _report_damage(record: Record, phase: PhaseResult, problem: str) -> None:
    message = f"The test results of phase {phase.name} {problem}."
    if phase.status == "cancelled":
        record.notes.append(message)
    elif phase.status != "running":
        phase.status = "failed"
        record.causes.append(Cause(message, _DAMAGE_CURE))


def _check_green(results: Results) -> None:
    """A record that says `passed` must have nothing in it, or beside it, that says otherwise."""
    record = results.record
    listed = {results.folder / phase.junit for phase in record.phases}
    for file in sorted(set(results.folder.glob("junit/*.xml")) - listed):
        record.causes.append(
            Cause(f"The run is damaged: its record has no phase for {file.name}.", _DAMAGE_CURE)
        )
    statuses = [*(phase.status for phase in record.phases), *(step.status for step in record.steps)]
    if record.causes or "failed" in statuses:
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
