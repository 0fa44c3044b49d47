"""Excused failures: a job's known ones, and tests that assume a GPU."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from dsci.engine.actions.testing.gpu_assumptions import assumed_gpu
from dsci.engine.prepare.prepared import Prepared
from dsci.model.case import Case, ChildError
from dsci.model.job import KnownFailure, Phase
from dsci.model.record import KNOWN_FAILURE, NEEDS_A_GPU, NO_MODEL_HUB

_EXCEPTION = re.compile(r"(?P<type>[\w.]+): (?P<words>.*)")
_QUOTES_SOMETHING = re.compile(r"""['"]|\w(Error|Exception)[:(]""")
_LOST_PEER = re.compile(r"RuntimeError: \[.*gloo.*\] .*Connection (closed|reset) by peer")
_ASSERTIONS = ("AssertionError", "Failed")
# The words of transformers and huggingface_hub. A model that does not exist gives others.
_HUB_OUT_OF_REACH = re.compile(
    r"OSError: We couldn't connect to |[\w.]*\b(LocalEntryNotFoundError|OfflineModeIsEnabled): "
)


def excuse(case: Case, prepared: Prepared, phase: Phase) -> None:
    excuse_known_failure(case, phase.known_failures, {gpu.capability for gpu in prepared.hardware.gpus})
    if prepared.plan.options.ranks:
        excuse_gpu_assumption(case, prepared.plan.workspace.tree(phase.project))
    # The user asks what the change breaks, and did not choose this test. GitHub's runners have a network.
    if prepared.plan.is_interactive and prepared.plan.options.budget:
        skip_missing_model(case)


def excuse_known_failure(
    case: Case, known_failures: Sequence[KnownFailure], capabilities: Collection[str]
) -> None:
    messages = [error.message for error in case.rank_errors] or [case.message]
    for known in known_failures:
        if (
            known.capability in capabilities
            and case.outcome == "failed"
            and not (case.failed_again_later or case.overdue or case.rank_died)
            and all(is_known_message(message, known.message) for message in messages)
        ):
            case.outcome, case.message = "skipped", KNOWN_FAILURE + known.reason


def excuse_gpu_assumption(case: Case, root: Path) -> None:
    errors = _own_errors_of_ranks(case)
    if not errors or _is_meant_to_pass_on_a_cpu(errors[0], root):
        return
    reasons = [assumed_gpu(error, root) for error in errors]
    if _failed_only_by_its_errors(case) and all(reasons):
        case.outcome, case.message = "skipped", NEEDS_A_GPU + reasons[0]


def skip_missing_model(case: Case) -> None:
    messages = [case.message, *(error.message for error in _own_errors_of_ranks(case))]
    if _failed_only_by_its_errors(case) and all(map(_HUB_OUT_OF_REACH.match, messages)):
        case.outcome, case.message = "skipped", NO_MODEL_HUB


def _own_errors_of_ranks(case: Case) -> list[ChildError]:
    """The other ranks may wait for the one that stopped first, or lose their connection to it."""
    return [
        *case.rank_errors[:1],
        *(error for error in case.rank_errors[1:] if not _LOST_PEER.match(error.message)),
    ]


def _failed_only_by_its_errors(case: Case) -> bool:
    return case.outcome == "failed" and not (case.failed_again_later or case.rank_died)


def _is_meant_to_pass_on_a_cpu(error: ChildError, root: Path) -> bool:
    """Upstream runs tests with one rank on a CPU, and the others too in a tree that has DS_MULTIRANK_ONLY."""
    conftest = root / "tests" / "conftest.py"
    return error.world_size == 1 or (conftest.is_file() and b"DS_MULTIRANK_ONLY" in conftest.read_bytes())


def is_known_message(message: str, known: str) -> bool:
    """Whether the exception says so itself, in its first line. An assertion or a quotation does not count."""
    if message.startswith(known):
        return True
    exception = _EXCEPTION.match(message)
    if not exception or exception["type"] in _ASSERTIONS:
        return False
    before, found, _ = exception["words"].partition(known)
    return bool(found) and not _QUOTES_SOMETHING.search(before)
