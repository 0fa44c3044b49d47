"""What came of one check, and the summary of all."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum

from dsci.model.errors import Failure
from dsci.report.outline import counted, duration


class State(Enum):
    """Each has its words and its colour."""

    FAILED = "failed", "1;31"
    PASSED = "passed", "32"
    IN_PART = "passed in part", "33"
    LEFT = "left to GitHub", "2"


@dataclass(frozen=True)
class Verdict:
    check: str
    state: State
    # How much was checked, what failed, or why nothing ran.
    remark: str = ""
    # Further lines for below the summary.
    details: tuple[str, ...] = ()

    @classmethod
    def because_of(cls, failure: Failure, check: str, state: State) -> "Verdict":
        return cls(check, state, f"{failure.cause.message} {failure.cause.cure}".rstrip())


def summary_lines(verdicts: Sequence[Verdict], seconds: float) -> Iterator[tuple[str, str]]:
    """Each line with its colour."""
    width = max((len(verdict.check) for verdict in verdicts), default=0)
    by_state = {state: [one for one in verdicts if one.state is state] for state in State}
    for state, alike in by_state.items():
        for one in alike:
            words, colour = state.value
            yield _printable(f"{words:16}{one.check:{width}}  {one.remark}"), colour
    if details := list(
        dict.fromkeys(line for alike in by_state.values() for one in alike for line in one.details)
    ):
        yield from ((_printable(line), "") for line in ("", *details))
    failed, left = len(by_state[State.FAILED]), len(by_state[State.LEFT])
    checks = counted(len(verdicts), "check")
    yield "", ""
    if failed:
        yield f"FAILED: {failed} of {checks}, in {duration(seconds)}", "1;31"
    elif left == len(verdicts):
        yield f"Nothing was checked here. GitHub starts {checks}.", "1;33"
    else:
        counts = ", ".join(f"{len(alike)} {state.value[0]}" for state, alike in by_state.items() if alike)
        is_whole = len(by_state[State.PASSED]) == len(verdicts)
        yield f"{'PASSED' if is_whole else 'Nothing failed'}: {counts}, in {duration(seconds)}", "1;32"


def _printable(text: str) -> str:
    """A name from the checkout may hold anything. The columns' spaces stay."""
    return "".join(letter if letter.isprintable() else "?" for letter in text).rstrip()
