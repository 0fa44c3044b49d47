"""Choosing the tests that a change can affect."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path

from dsci.engine.actions.selection.edits import find_edits
from dsci.engine.actions.selection.effects import Changes, Effect, Recorded
from dsci.engine.actions.selection.from_payload import Snapshot
from dsci.engine.actions.selection.start_up import StartUpUsers
from dsci.engine.actions.selection.syntax import UNPARSABLE
from dsci.engine.actions.selection.use_map import (
    LOST,
    MappedTest,
    NoChoice,
    Tests,
    UseMap,
    members,
    union,
)
from dsci.engine.actions.selection.versions import CommitFiles, Version
from dsci.host.git import Git
from dsci.model.errors import Failure

_SECONDS_FOR_SKIPS = 60
_Reason = tuple[Tests, str]


@dataclass(frozen=True)
class Choice:
    # Each with why it was chosen, closest to the change first. Tests that the map lacks run as well.
    chosen: dict[MappedTest, str]
    left_out: list[MappedTest]
    # The changed code that no passing test of the map ran.
    not_run: list[str]


def commit_of_map(use: UseMap, checkout: Git) -> str:
    if commit := checkout.find_commit(use.origin.commit):
        return commit
    raise NoChoice(
        f"The map is of the commit {use.origin.commit[:12]}, which this clone lacks. Fetch more history."
    )


class ChangeImpact:
    """A version of the project, as a map sees it. Raises NoChoice if the map cannot be applied."""

    def __init__(self, use: UseMap, repository: Path, base: str, version: Version) -> None:
        """`version` grew from the commit `base`. Both are compared with the map's own commit."""
        self.use = use
        self._recorded = Recorded(use, CommitFiles(repository, commit_of_map(use, Git(repository))))
        self._base, self._version = CommitFiles(repository, base), version
        before = Changes(self._recorded, self._base)
        self._earlier = list(before.effects())
        self._own = list(Changes(self._recorded, version).effects(known=before))
        self._effects = [*self._own, *self._earlier]

    @property
    def is_empty(self) -> bool:
        """Nothing changed that any test could notice, not even a test that the map lacks."""
        return not self._effects

    @cached_property
    def own_effects(self) -> list[Effect]:
        """Those of the change itself. What the base changed after the map counts if it changes again."""
        files = {effect.file for effect in self._earlier} & self._version.differs_from(self._base.id)
        old, new = self._base.read(files), self._version.read(files)
        again = [
            effect
            for file in sorted(files)
            for effect in _changed_again(
                [one for one in self._effects if one.file == file], old.get(file), new.get(file)
            )
        ]
        return [*(effect for effect in self._own if effect not in self._earlier), *again]

    def users_of(self, name: str) -> Tests:
        return self._recorded.mentions.anywhere(name)

    def not_run_by(self, tests: Tests) -> list[str]:
        """The places of the changed code that none of these tests ran."""
        places = {
            (effect.file, effect.place): effect.where
            for effect in reversed(self.own_effects)
            if effect.is_code and not effect.tests & tests
        }
        return sorted(places.values())

    def start_ups_to_compare(self, phases: Collection[str]) -> list[str]:
        """The keys of the start-ups of which `choose` wants a new snapshot."""
        unsure = union(effect.after_start_up for effect in self._effects)
        unsure &= ~union(effect.tests for effect in self._effects)
        tests = (self.use.tests[index] for index in members(unsure))
        return sorted({test.start_up for test in tests if test.phase in phases})

    def choose(self, snapshots: Mapping[str, Snapshot], is_exact: bool = True) -> Choice:
        """A start-up that may have changed, and is not in `snapshots`, chooses all its tests.

        `is_exact` says that the map was recorded under the same conditions, on the same kind of machine.
        """
        use = self.use
        chosen: dict[MappedTest, str] = {}
        taken = 0
        for tests, reason in self._reasons(snapshots, is_exact):
            fresh = (use.tests[index] for index in members(tests & ~taken))
            chosen |= dict.fromkeys(sorted(fresh, key=lambda test: test.seconds), reason)
            taken |= tests
        not_run = self.not_run_by(use.those(lambda test: test.outcome == "passed"))
        left_out = [use.tests[index] for index in members(use.everything & ~taken)]
        return Choice(chosen, left_out, not_run)

    def _reasons(self, snapshots: Mapping[str, Snapshot], is_exact: bool) -> Iterator[_Reason]:
        use = self.use
        direct = [(effect.tests, f"{effect.where} {effect.how}") for effect in self._effects]
        # A test is the closer to a change, the fewer others share it.
        reasons = sorted([*direct, *self._after_start_up(snapshots)], key=lambda one: one[0].bit_count())
        if not is_exact:
            reasons += [
                (effect.nearby, f"{effect.where} changed, and may run here") for effect in self._effects
            ]
        yield from reasons
        for heirs, name in self._recorded.mentions.heirs(union(tests for tests, _ in reasons)):
            yield heirs, f"uses {name}, which an affected test has changed before it"
        yield use.those(lambda test: test.outcome == "failed"), "failed when the map was recorded"
        if not self.is_empty:
            for program in use.uses.get(LOST, {}):
                yield use.users(LOST, program), f"started a process that could not be followed: {program}"
            yield _doubtful_skips(use, is_exact), "skipped when the map was recorded"

    def _after_start_up(self, snapshots: Mapping[str, Snapshot]) -> Iterator[_Reason]:
        compared = self.use.those(lambda test: test.start_up in snapshots)
        for effect in self._effects:
            yield effect.after_start_up & ~compared, f"{effect.where} {effect.how}, and runs on import"
        for key, snapshot in snapshots.items():
            yield from StartUpUsers(self.use, key, self._recorded.mentions).differences(snapshot)


def _changed_again(effects: list[Effect], old: bytes | None, new: bytes | None) -> list[Effect]:
    """Of one file's effects, those in whose place its two versions differ."""
    if old == new:
        return []
    if old is None or new is None or not effects[0].file.endswith(".py"):
        return effects
    try:
        places = {f"{edit.place}.{edit.added}".strip(".") for edit in find_edits(old, new)}
    except UNPARSABLE:
        return effects

    def overlap(one: str, other: str) -> bool:
        return f"{one}.".startswith(f"{other}.") or f"{other}.".startswith(f"{one}.")

    # An effect without a line is that of the whole file.
    return [one for one in effects if any(not one.line or overlap(one.place, place) for place in places)]


def can_affect(use: UseMap, repository: Path, tests: Collection[str], old: str, new: str) -> bool:
    """False only if the map shows that these tests do the same at both commits."""
    try:
        choice = ChangeImpact(use, repository, old, CommitFiles(repository, new)).choose({}, is_exact=False)
    except Failure:
        return True
    unaffected = {test.id for test in choice.left_out} - {test.id for test in choice.chosen}
    return not tests or not unaffected.issuperset(tests)


def _doubtful_skips(use: UseMap, is_exact: bool) -> Tests:
    """Many tests start their ranks before they skip, which is a third of the time of DeepSpeed's CPU suite.

    On the map's own kind of machine they skip again unless something that they ran has changed.
    """
    skipped = use.those(lambda test: test.outcome == "skipped")
    if not is_exact:
        return skipped
    quickest_first = sorted(members(skipped), key=lambda index: use.tests[index].seconds)
    spent = accumulate(use.tests[index].seconds for index in quickest_first)
    return union(
        1 << index for index, total in zip(quickest_first, spent, strict=True) if total <= _SECONDS_FOR_SKIPS
    )
