"""Tests that used to pass, and are now skipped or gone.

The last green run cannot be the yardstick, since a run that lost its tests is green too. So the history
keeps every test that has passed, until a commit deletes it or a run accepts its loss.
"""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from dsci.model.job import DEEPSPEED
from dsci.model.record import Record, Revision
from dsci.report.deleted_tests import TestFile, deleted_by_an_edit, read_test_files
from dsci.report.invocation import chosen_parts
from dsci.report.results import Results


@dataclass
class Expected:
    """The tests that one kind of run should still run."""

    last_run: str = ""
    accepted_in: str = ""
    # Every expected test, with the run that brought it. The run is empty if the test was older.
    arrived_in: dict[str, str] = field(default_factory=dict)
    # Those that the last run with tests did not run, each with the first run that missed it.
    missing_since: dict[str, str] = field(default_factory=dict)
    # The missing ones that a run has reported. Others may be renamed, or in another shard.
    lost: list[str] = field(default_factory=list)
    # Skipped by some phase of the last run with tests, and not lost.
    skipped: list[str] = field(default_factory=list)
    # For shards, whose run ids differ: the source's digest, now and in each run that saw it change.
    source: str = ""
    new_sources: dict[str, str] = field(default_factory=dict)
    # For a partial run or a shard: the tests that pass in full runs. Never stored in the history.
    in_full_runs: list[str] = field(default_factory=list)
    # The files of the tests, as they were when their tests last ran.
    files: dict[str, TestFile] = field(default_factory=dict)


@dataclass
class Loss:
    skipped: list[str]
    gone: list[str]
    # The first run that missed one of them.
    since: str
    accepted: bool

    @property
    def tests(self) -> list[str]:
        return [*self.skipped, *self.gone]


def find_loss(results: Results, expected: Expected) -> Loss | None:
    record = results.record
    ran, skipped = _ran_and_skipped(results)
    now = _with_run(expected, results)
    known = now.arrived_in.keys() | set(expected.in_full_runs)
    # A file that skips itself is one case, which stands for all its tests.
    skipped |= {test for test in known if test.partition("::")[0] in skipped}
    absent = now.arrived_in.keys() - ran - skipped
    reported = absent & set(expected.lost)
    if record.shard or (record.partial and not _ran_all_it_could(record)):
        gone = set()
    elif _ran_all_it_could(record):
        gone = absent - _renamed(absent - reported, now)
    else:
        gone = reported
    lost_to_skips = (known & skipped) - ran
    if not (lost_to_skips or gone):
        return None
    since = min(now.missing_since.get(test, record.id) for test in lost_to_skips | gone)
    return Loss(sorted(lost_to_skips), sorted(gone), since, record.accepts_loss)


def expected_after(results: Results, expected: Expected) -> Expected:
    record = results.record
    loss = find_loss(results, expected)
    ran, skipped = _ran_and_skipped(results)
    now = _with_run(expected, results)
    lost = {*now.lost, *(loss.tests if loss else ())} - ran
    if record.accepts_loss:
        # A shard cannot tell which of its absent tests are gone. Those that moved are another's now.
        dropped = lost | (now.missing_since.keys() if _ran_all_it_could(record) else set())
        now, lost = replace(_without(now, dropped), accepted_in=record.id), set()
    return replace(
        now,
        last_run=record.id,
        lost=sorted(lost),
        skipped=sorted(skipped - lost) if results.cases else expected.skipped,
        in_full_runs=[],
    )


def expected_by_both(one: Expected, other: Expected) -> Expected:
    """The tests that the last runs of two kinds both ran."""
    first, second = (kind.arrived_in.keys() - kind.missing_since.keys() for kind in (one, other))
    last_run = max(one.last_run, other.last_run)
    return Expected(last_run, arrived_in=dict.fromkeys(sorted(first & second), ""), files=one.files)


def with_losses_accepted(expected: Expected) -> Expected:
    """Stop expecting all that the last run of this kind missed."""
    return _without(expected, {*expected.lost, *expected.missing_since})


def _without(expected: Expected, tests: Collection[str]) -> Expected:
    return replace(
        expected,
        arrived_in={test: run for test, run in expected.arrived_in.items() if test not in tests},
        missing_since={test: run for test, run in expected.missing_since.items() if test not in tests},
        lost=[test for test in expected.lost if test not in tests],
    )


def guided_by_full_runs(own: Expected, full: Expected) -> Expected:
    """What a partial run or a shard should expect. Of two kinds of run, the later acceptance holds."""
    if full.accepted_in > own.last_run:
        own = Expected()
    if own.accepted_in > full.last_run:
        return own
    return replace(own, in_full_runs=sorted(full.arrived_in.keys() - set(full.skipped)))


def merge_expected(shards: list[tuple[Results, Expected]]) -> Expected:
    """What the shards expect together. A test arrives with its first shard, and leaves with its last."""
    merged = Expected()
    everyone_accepts = all(results.record.accepts_loss for results, _ in shards)
    for results, before in shards:
        if results.record.accepts_loss and not everyone_accepts:
            before = expected_after(results, before)
        now = _with_run(before, results)
        for test, run in now.arrived_in.items():
            merged.arrived_in[test] = min(run, merged.arrived_in.get(test, run))
        for test, run in now.missing_since.items():
            merged.missing_since[test] = max(run, merged.missing_since.get(test, run))
        merged.new_sources |= now.new_sources
        merged.lost += now.lost
        merged.in_full_runs += now.in_full_runs
    return merged


def _ran_and_skipped(results: Results) -> tuple[set[str], set[str]]:
    """A test that two phases have may be in both."""
    ran = {case.id for case in results.cases if case.outcome != "skipped"}
    return ran, {case.id for case in results.cases if case.outcome == "skipped"}


def _ran_all_it_could(record: Record) -> bool:
    """A red run may have stopped early, and pytest's arguments may choose other tests each time."""
    if record.status != "passed" or record.pytest_arguments or record.options.failed:
        return False
    if record.selected and not record.selected.why_all:
        return False
    if any(revision.hidden_paths for revision in record.revisions.values()):
        return False
    return not record.partial or any(chosen_parts(record.options))


def _with_run(expected: Expected, results: Results) -> Expected:
    """Note which tests this run brought and which it missed."""
    record = results.record
    if not results.cases and record.status != "passed":
        return expected
    expected = _without_deleted(expected, results)
    ran, _ = _ran_and_skipped(results)
    were_skipped = set(expected.skipped)
    passed = (case.id for case in results.cases if case.outcome == "passed")
    arrived_in = {test: "" if test in were_skipped else record.id for test in passed} | expected.arrived_in
    source = record.revisions.get(DEEPSPEED, Revision("")).content
    changed = {record.id: source} if expected.source not in ("", source) else {}
    return replace(
        expected,
        arrived_in=arrived_in,
        missing_since={test: expected.missing_since.get(test, record.id) for test in arrived_in.keys() - ran},
        source=source,
        new_sources=expected.new_sources | changed,
    )


def _without_deleted(expected: Expected, results: Results) -> Expected:
    noted, present = read_test_files(results), {case.id for case in results.cases}
    deleted = deleted_by_an_edit(expected.arrived_in.keys() - present, present, noted)
    # A run that stopped before it came to an edited file leaves that edit for the next one to judge.
    reached = {test.partition("::")[0] for test in present}
    files = expected.files | {name: file for name, file in noted.files.items() if name in reached}
    rest = _without(expected, deleted)
    in_use = reached | {test.partition("::")[0] for test in rest.arrived_in}
    return replace(rest, files={name: file for name, file in files.items() if name in in_use})


def _renamed(absent: Collection[str], expected: Expected) -> set[str]:
    """The tests that left just as another came, one for one: of the same name, or in the same file."""
    if not absent:
        return set()

    def change(run: str) -> str:
        return expected.new_sources.get(run, run)

    left = {test: change(expected.missing_since[test]) for test in absent}
    changes = set(left.values())
    came = {test: change(run) for test, run in expected.arrived_in.items() if change(run) in changes}
    renamed: set[str] = set()
    for likeness in (_name, _file):
        pairs = Counter((when, likeness(test)) for test, when in left.items())
        pairs &= Counter((when, likeness(test)) for test, when in came.items())
        renamed |= _take(left, pairs, likeness)
        _take(came, pairs, likeness)
    return renamed


def _take(tests: dict[str, str], pairs: Counter[tuple[str, str]], likeness: Callable[[str], str]) -> set[str]:
    """Remove from `tests` as many of each likeness as `pairs` counts."""
    remaining, taken = pairs.copy(), set()
    for test in sorted(tests):
        if remaining[key := (tests[test], likeness(test))]:
            remaining[key] -= 1
            taken.add(test)
            del tests[test]
    return taken


def _name(test: str) -> str:
    return test.partition("::")[2] or test


def _file(test: str) -> str:
    return PurePosixPath(test.partition("::")[0]).name
