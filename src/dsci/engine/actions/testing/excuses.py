"""Failures that count as skipped: a job's known ones, and tests that assume a GPU."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from dsci.engine.actions.testing.gpu_assumptions import assumed_gpu
from dsci.model.case import Case
from dsci.model.job import KnownFailure
from dsci.model.record import KNOWN_FAILURE, NEEDS_A_GPU

# An exception's type, and the tags that native code puts before its words, as in "[FT Error][MoE] ".
_EXCEPTION = re.compile(r"(?P<type>[\w.]+): (?P<tagged>(?:\[[^\]]*\] ?)*(?P<words>.*))")
_LOST_PEER = re.compile(r"RuntimeError: \[.*gloo.*\] .*Connection (closed|reset) by peer")
_ASSERTIONS = ("AssertionError", "Failed")


def excuse_known_failure(
    case: Case, known_failures: Sequence[KnownFailure], capabilities: Collection[str]
) -> None:
    messages = [error.message for error in case.rank_errors] or [case.message]
    for known in known_failures:
        if (
            known.capability in capabilities
            and case.outcome == "failed"
            and not (case.failed_again_later or case.overdue)
            and all(is_known_message(message, known.message) for message in messages)
        ):
            case.outcome, case.message = "skipped", KNOWN_FAILURE + known.reason


def excuse_gpu_assumption(case: Case, root: Path) -> None:
    """The other ranks may then wait for the one that stopped, or lose their connection to it."""
    errors = [
        *case.rank_errors[:1],
        *(error for error in case.rank_errors[1:] if not _LOST_PEER.match(error.message)),
    ]
    reasons = [assumed_gpu(error, root) for error in errors]
    if case.outcome == "failed" and not case.failed_again_later and reasons and all(reasons):
        case.outcome, case.message = "skipped", NEEDS_A_GPU + reasons[0]


def is_known_message(message: str, known: str) -> bool:
    """The exception's own words must start so. An assertion may quote anything, so it must be named."""
    beginnings = [message]
    if (exception := _EXCEPTION.match(message)) and exception["type"] not in _ASSERTIONS:
        beginnings += [exception["tagged"], exception["words"]]
    return any(text.startswith(known) for text in beginnings)
