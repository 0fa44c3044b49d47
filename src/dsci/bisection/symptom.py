"""The one failure that is being traced, and whether a trial shows it."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from dsci.model.case import Case
from dsci.model.errors import Failure
from dsci.model.record import FAILS_AGAIN, Cause, Record
from dsci.report.grouping import mask_varying
from dsci.report.junit import read_cases
from dsci.report.plain import one_line, plain

# "absent" is for a test that the candidate lacks or skips.
TrialOutcome = Literal["passed", "failed", "skipped", "absent"]

ANOTHER_WAY = "fails in another way: "
NOT_THERE = "the test is not there"

_ASSERTION = re.compile(r"(AssertionError: )?assert\b|AssertionError:?$")
_FAILING_STATEMENT = re.compile(r"^> +(\S.*)", re.MULTILINE)
_ERROR_LINE = re.compile(r"^.*(?:\w(?:Error|Exception)\b|\berror:).*", re.MULTILINE)
_NO_SUCH_TEST = re.compile(r"^No phase of this run has |^No test passed|^ERROR: not found: ", re.MULTILINE)
_USAGE = "error: unrecognized arguments"


@dataclass(frozen=True)
class Symptom:
    """A test that fails in one way or, if `test` is empty, a step that does."""

    message: str
    # What stays the same from commit to commit. Empty if any failure of its kind counts.
    signature: str
    test: str = ""
    phase: str = ""
    step: str = ""

    def __str__(self) -> str:
        return f"{self.test or f'The step {self.step}'} fails: {self.message}"

    def loosened(self, other: "Symptom") -> "Symptom | None":
        """For a test whose message differs from run to run in more than its numbers."""
        is_alike = self.test and self.test == other.test and _kind(self.message) == _kind(other.message)
        return replace(self, signature="") if is_alike else None


@dataclass(frozen=True)
class RunResult:
    """What a run's folder says."""

    record: Record
    cases: list[Case]

    @classmethod
    def read(cls, folder: Path, record: Record) -> "RunResult":
        junit_files = [(phase.name, folder / phase.junit) for phase in record.phases if phase.junit]
        try:
            cases = [replace(case, phase=name) for name, file in junit_files for case in read_cases(file)]
        except Failure as damage:
            raise Failure(f"In {folder}, {damage}.", "Download that run again, or repeat it.") from damage
        return cls(record, cases)

    def symptoms(self) -> list[Symptom]:
        """One for each way in which the run failed. The one that is best to trace comes first."""
        failed = [case for case in self.cases if case.outcome == "failed"]
        sizes = Counter(mask_varying(case.message) for case in failed)
        # A steady failure that many tests share, shown by the quickest of them.
        failed.sort(key=lambda case: (case.second_try != FAILS_AGAIN, case.seconds))
        failed.sort(key=lambda case: -sizes[mask_varying(case.message)])
        by_message: dict[str, Symptom] = {}
        for case in failed:
            by_message.setdefault(mask_varying(case.message), _of_case(case))
        return [*by_message.values(), *map(_of_cause, self.record.causes)]

    def second_try_of(self, symptom: Symptom) -> str:
        return next((case.second_try for case in self._cases_of(symptom)), "")

    def message_of(self, symptom: Symptom) -> str:
        """This run's own words for a failure that it shows."""
        if symptom.test:
            return next(case.message for case in self._cases_of(symptom) if case.id == symptom.test)
        found = map(_of_cause, self.record.causes)
        return next(other.message for other in found if other.signature == symptom.signature)

    def stand_ins(self, symptom: Symptom) -> list[str]:
        """The tests that have this one's name in another file, and then those that fail as it does."""
        name = symptom.test.partition("::")[2]
        namesakes = [case.id for case in self.cases if name and case.id.partition("::")[2] == name]
        failed = [case.id for case in self.cases if case.outcome == "failed"]
        alike = [test for test in failed if self.judge(replace(symptom, test=test))[0] == "failed"]
        return [*namesakes, *alike]

    def mistake_in_arguments(self) -> Cause | None:
        for cause in self.record.causes:
            if _NO_SUCH_TEST.search(text := plain(f"{cause.message}\n{cause.detail}")) or _USAGE in text:
                return cause
        return None

    def judge(self, symptom: Symptom) -> tuple[TrialOutcome, str]:
        """The outcome, and the reason if it is neither a pass nor this failure."""
        return self._judge_test(symptom) if symptom.test else self._judge_step(symptom)

    def _cases_of(self, symptom: Symptom) -> list[Case]:
        # A file that cannot be imported is one case, and has many once it can.
        return [
            case
            for case in self.cases
            if case.phase == symptom.phase and symptom.test in (case.id, case.id.partition("::")[0])
        ]

    def _judge_test(self, symptom: Symptom) -> tuple[TrialOutcome, str]:
        cases = self._cases_of(symptom)
        for case in cases:
            if case.id == symptom.test and case.outcome == "failed":
                found = _of_case(case)
                if found.signature == symptom.signature or (
                    not symptom.signature and symptom.loosened(found)
                ):
                    return "failed", ""
                return "skipped", f"{ANOTHER_WAY}{case.message}"
        if any(case.outcome != "skipped" for case in cases):
            return "passed", ""
        if cases:
            return "absent", f"the test is skipped: {cases[0].message}"
        file = symptom.test.partition("::")[0]
        for case in self.cases:
            if case.id == file and case.outcome == "failed":
                return "skipped", f"{file} cannot be imported: {case.message}"
        causes = (plain(f"{cause.message}\n{cause.detail}") for cause in self.record.causes)
        # With --maxfail or after a crash, another failure may have kept the test from running.
        if all(map(_NO_SUCH_TEST.search, causes)) and all(case.outcome != "failed" for case in self.cases):
            return "absent", NOT_THERE
        return "skipped", self._other_failure()

    def _judge_step(self, symptom: Symptom) -> tuple[TrialOutcome, str]:
        found = [_of_cause(cause) for cause in self.record.causes]
        if any((other.step, other.signature) == (symptom.step, symptom.signature) for other in found):
            return "failed", ""
        # A step of tests in which some merely fail has got past what broke it.
        is_reached = any(step.name == symptom.step for step in self.record.steps)
        if not found or (is_reached and symptom.step not in (other.step for other in found)):
            return ("passed", "") if is_reached else ("absent", "the step is not there")
        return "skipped", self._other_failure()

    def _other_failure(self) -> str:
        causes = map(_of_cause, self.record.causes)
        return next((f"{cause.step}: {cause.message}" for cause in causes), "another test failed first")


def _of_case(case: Case) -> Symptom:
    signature = mask_varying(case.message)
    if _ASSERTION.match(case.message):
        # "assert False" needs its place, and a line's number would change with every edit above it.
        statements = _FAILING_STATEMENT.findall(plain(case.traceback))
        signature += f" at {statements[-1] if statements else case.raised_at.partition(':')[0]}"
    return Symptom(case.message, signature, case.id, case.phase)


def _of_cause(cause: Cause) -> Symptom:
    # Every broken setup.py "exited with status 1". Its last error tells one from another.
    errors = _ERROR_LINE.findall(plain(cause.detail))
    error = errors[-1].strip() if errors and not cause.file else ""
    message = one_line(f"{cause.message} {'' if error in cause.message else error}")
    return Symptom(message, mask_varying(message), step=cause.step)


def _kind(message: str) -> str:
    return "AssertionError" if _ASSERTION.match(message) else message.partition(":")[0]
