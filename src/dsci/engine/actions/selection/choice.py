"""Choosing the tests that a change can affect."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import accumulate, chain
from pathlib import Path

from dsci.engine.actions.selection.effects import Changes, Effect, import_check
from dsci.engine.actions.selection.lookup import Lookup
from dsci.engine.actions.selection.use_map import LOST, MappedTest, NoChoice, Tests, UseMap, members, union
from dsci.engine.actions.selection.versions import Commit, Version
from dsci.host.git import Git
from dsci.model.errors import Failure

_SECONDS_FOR_SKIPS = 60


@dataclass(frozen=True)
class Choice:
    # Each with why it was chosen, closest to the change first. Tests that the map lacks run as well.
    chosen: dict[MappedTest, str]
    left_out: list[MappedTest]
    # The changed code that no passing test of the map ran.
    not_run: list[str]
    # Nothing changed that any test could notice, not even a test that the map lacks.
    is_idle: bool


def choose(use: UseMap, repository: Path, base: str, version: Version, machine: str = "") -> Choice:
    """For `version`, which grew from the commit `base`. Raises NoChoice if the map cannot be applied."""
    lookup = _lookup(use, repository)
    effects, earlier = _effects(lookup, Commit(repository, base), version)
    passing = _with_outcome(use, "passed")
    not_run = {
        (effect.file, effect.place): effect.where
        for effect in reversed(effects)
        if effect.is_code and not effect.tests & passing and effect not in earlier
    }
    chosen: dict[MappedTest, str] = {}
    taken = 0
    for tests, reason in _reasons(lookup, [*effects, *earlier], machine):
        fresh = (use.tests[index] for index in members(tests & ~taken))
        chosen |= dict.fromkeys(sorted(fresh, key=lambda test: test.seconds), reason)
        taken |= tests
    left_out = [use.tests[index] for index in members(use.everything & ~taken)]
    return Choice(chosen, left_out, sorted(not_run.values()), is_idle=not (effects or earlier))


def can_affect(use: UseMap, repository: Path, tests: Collection[str], old: str, new: str) -> bool:
    """False only if the map shows that these tests do the same at both commits."""
    try:
        lookup = _lookup(use, repository)
        effects = [*chain(*_effects(lookup, Commit(repository, old), Commit(repository, new)))]
    except Failure:
        return True
    affected = union(found for found, _ in _reasons(lookup, effects, ""))
    affected |= union(lookup.importers(effect.file) for effect in effects if effect.may_break_import)
    unaffected = {use.tests[index].id for index in members(use.everything & ~affected)}
    unaffected -= {use.tests[index].id for index in members(affected)}
    return not tests or not unaffected.issuperset(tests)


def _lookup(use: UseMap, repository: Path) -> Lookup:
    try:
        return Lookup(use, Commit(repository, Git(repository).commit_of(use.origin.commit)))
    except Failure as error:
        raise NoChoice(
            f"The map is of the commit {use.origin.commit[:12]}, which this clone lacks. Fetch more history."
        ) from error


def _effects(lookup: Lookup, base: Version, version: Version) -> tuple[list[Effect], list[Effect]]:
    """The map knows only its own commit, so both ends of the change are compared with that."""
    before = Changes(lookup, base)
    return list(Changes(lookup, version).effects(known=before)), list(before.effects())


def _reasons(lookup: Lookup, effects: list[Effect], machine: str) -> Iterator[tuple[Tests, str]]:
    """A test is the closer to a change, the fewer others share it."""
    if not effects:
        return
    use = lookup.use
    for effect in sorted(effects, key=lambda effect: effect.tests.bit_count()):
        yield effect.tests, f"{effect.where} {effect.how}"
    for file in sorted({effect.file for effect in effects if effect.may_break_import}):
        yield import_check(lookup, file), f"shows that {file} can still be imported"
    yield _with_outcome(use, "failed"), "failed when the map was recorded"
    for program in use.uses.get(LOST, {}):
        yield use.users(LOST, program), f"started a process that could not be followed: {program}"
    yield _doubtful_skips(use, machine), "skipped when the map was recorded"


def _doubtful_skips(use: UseMap, machine: str) -> Tests:
    """Many tests start their ranks before they skip, which is a third of the time of DeepSpeed's CPU suite.

    On the map's own kind of machine they skip again unless something that they ran has changed.
    """
    skipped = _with_outcome(use, "skipped")
    if use.machines != [machine]:
        return skipped
    quickest_first = sorted(members(skipped), key=lambda index: use.tests[index].seconds)
    spent = accumulate(use.tests[index].seconds for index in quickest_first)
    return union(
        1 << index for index, total in zip(quickest_first, spent, strict=True) if total <= _SECONDS_FOR_SKIPS
    )


def _with_outcome(use: UseMap, outcome: str) -> Tests:
    return int("0" + "".join("01"[test.outcome == outcome] for test in reversed(use.tests)), 2)
