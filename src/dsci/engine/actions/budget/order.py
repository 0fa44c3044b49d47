"""The order in which a budget is spent."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from dsci.engine.actions.selection.use_map import members

# A test that is known to take longer than this, and than the whole budget, starts only if it comes first.
SECONDS_OF_A_LONG_TEST = 30
# What any test costs beyond its own time, for its process and its part of the collection.
_OVERHEAD_SECONDS = 0.5
# A test that is twice as like the change as another is taken to be 2 ** 3 times as likely to fail.
_SHARPNESS = 3
# Once a test has passed, its function's other parameters are less likely to fail, and so is its file.
_AFTER_ITS_FUNCTION, _AFTER_ITS_FILE = 1.0, 0.1


@dataclass(frozen=True)
class Candidate:
    phase: str
    # A test's id. If the map lacks the test, its function's, which stands for all its parameters.
    id: str
    seconds: float
    reason: str
    # A known failure or a changed test.
    is_urgent: bool = False
    # From 0 to 1: how much its text has in common with the change.
    likeness: float = 0.0
    # The changed blocks that it runs, as a set of numbers in the bits of one.
    blocks: int = field(default=0, repr=False)
    # Below 1 if it will probably skip, or if only what came before the change affects it.
    relevance: float = 1.0

    @property
    def function(self) -> str:
        return self.id.partition("[")[0]

    @property
    def file(self) -> str:
        return self.id.partition("::")[0]

    @property
    def cost(self) -> float:
        return self.seconds + _OVERHEAD_SECONDS


def in_order(candidates: Sequence[Candidate]) -> list[Candidate]:
    """The urgent ones, then the cheapest that together run every changed block, then the rest."""
    ranked = _by_promise(candidates)
    urgent = [one for one in ranked if one.is_urgent]
    cover = _cheapest_cover([one for one in ranked if one.blocks and one.relevance == 1])
    return list(dict.fromkeys([*urgent, *cover, *ranked]))


def _cheapest_cover(candidates: list[Candidate]) -> list[Candidate]:
    cover, covered = [], 0
    while candidates := [one for one in candidates if one.blocks & ~covered]:
        cover.append(max(candidates, key=lambda one: (one.blocks & ~covered).bit_count() / one.cost))
        covered |= cover[-1].blocks
    return cover


def _by_promise(candidates: Sequence[Candidate]) -> list[Candidate]:
    """By the chance of a failure for each second."""
    chances = _chances(candidates)
    promise = {one: chances[one] * one.relevance / one.cost for one in candidates}
    functions: Counter[str] = Counter()
    files: Counter[str] = Counter()
    for one in sorted(promise, key=lambda one: -promise[one]):
        promise[one] /= 1 + _AFTER_ITS_FUNCTION * functions[one.function] + _AFTER_ITS_FILE * files[one.file]
        functions[one.function] += 1
        files[one.file] += 1
    return sorted(promise, key=lambda one: (-promise[one], one.cost))


def _chances(candidates: Sequence[Candidate]) -> dict[Candidate, float]:
    """Half is shared out among the functions that run each changed block, and half by likeness."""
    functions_by_blocks: dict[int, set[str]] = defaultdict(set)
    for one in candidates:
        functions_by_blocks[one.blocks].add(one.function)
    runners: dict[int, set[str]] = defaultdict(set)
    for blocks, functions in functions_by_blocks.items():
        for block in members(blocks):
            runners[block] |= functions
    share = {
        blocks: sum(1 / len(runners[block]) for block in members(blocks)) / max(1, len(runners))
        for blocks in functions_by_blocks
    }
    alike = {one.function: one.likeness**_SHARPNESS for one in candidates}
    whole = sum(alike.values()) or 1
    return {one: share[one.blocks] + alike[one.function] / whole + 1e-9 for one in candidates}
