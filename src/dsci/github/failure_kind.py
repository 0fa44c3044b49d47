"""Whether a red run is the fault of the set-up, a deadline or a test. That decides who should look at it."""

import re

from dsci.model.record import Cause
from dsci.report.summary import Summary

SET_UP, DEADLINE, TEST, BUILD, CHECK = "the set-up", "a deadline", "a test", "DeepSpeed's build", "a check"

# The words of the job's, a command's and a test's deadline.
_OVERDUE = re.compile(r"ran past its deadline|hung: it ran past|it did nothing for")
_STEPS = (
    (re.compile(r"test "), TEST),
    (re.compile(r"(build|install) deepspeed\b|verify ops|jit ops|ds_report"), BUILD),
    (re.compile(r"(run|build|check) (?!machine\b|pins\b)"), CHECK),
)


def failure_kinds(result: str, summary: Summary | None) -> list[str]:
    """`result` is GitHub's word. Without a red run to read, the job failed before or after nox."""
    # A scheduled run that someone cancels never gets as far as its issue.
    kinds = [DEADLINE] if result == "cancelled" else []
    if summary:
        record = summary.record
        if record.status == "cancelled":
            kinds.append(DEADLINE)
        else:
            kinds += (
                SET_UP if cause.step in record.unstarted else _of_cause(cause) for cause in record.causes
            )
        kinds += (DEADLINE if _OVERDUE.search(group.message) else TEST for group in summary.failures)
    return list(dict.fromkeys(kinds)) or [SET_UP]


def _of_cause(cause: Cause) -> str:
    kind = next((kind for step, kind in _STEPS if step.match(cause.step)), SET_UP)
    return DEADLINE if _OVERDUE.search(cause.message) else kind
