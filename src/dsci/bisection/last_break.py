"""Finding the break after which a line stays red, where an earlier one was mended in between.

A binary search takes every failure for today's, so it may end at one that was mended long ago.
"""

import math
from collections.abc import Iterator
from itertools import chain, islice

from dsci.bisection.judge import Judge, Line
from dsci.bisection.search import Answer

_MOST_LIKELY_MENDS = 4


def search_last_break(judge: Judge, line: Line) -> Answer:
    answer = judge.search(line)
    if judge.is_flaky:
        # A pass would not show a mend.
        return answer
    while answer.first_bad and (mended := _passing_after(judge, line, answer.first_bad)):
        judge.progress.say(f"{line.labels[mended]} does not fail, so the search goes on from there.")
        later = judge.search(line.starting_at(mended))
        if not later.first_bad:
            break
        answer = Answer(mended + later.last_good, mended + later.first_bad, later.confidence)
        if judge.is_flaky:
            return answer
    # These trials may be the first to show that the failure is flaky, which makes the answer less sure.
    return judge.search(line) if judge.is_flaky else answer


def _passing_after(judge: Judge, line: Line, first_bad: int) -> int | None:
    # Enough to find two changes of the message.
    most_halvings = 2 * math.ceil(math.log2(len(line.labels)))
    suspects = chain(
        islice(_between_messages(judge, line, first_bad), most_halvings),
        islice(line.likely_mends(first_bad) if line.likely_mends else (), _MOST_LIKELY_MENDS),
    )
    for index in suspects:
        candidate = judge.tried(line, index)
        if candidate and candidate not in judge.absent and judge.tallies[candidate].passed:
            return index
    return None


def _between_messages(judge: Judge, line: Line, first_bad: int) -> Iterator[int]:
    """Halves each stretch whose ends fail with different numbers, paths or addresses in their messages."""

    def messages(index: int) -> set[str]:
        candidate = judge.tried(line, index)
        return judge.messages[candidate] if candidate else set()

    last = len(line.labels) - 1
    stretches = [(first_bad, last)]
    while stretches:
        low, high = stretches.pop()
        if high - low < 2 or messages(low) == messages(high):
            continue
        # A message that differs from run to run says nothing about the commit.
        if not judge.tried(line, last, times=2) or len(messages(last)) > 1 or judge.is_flaky:
            return
        middle = (low + high) // 2
        yield middle
        stretches += [(low, middle), (middle, high)]
