"""What earlier runs of a job leave for later ones.

`history/<job>/` has one small file for each kind of run, so a report never opens another run's folder and
CI needs to cache nothing else. Each run keeps a copy of what it was compared with.
"""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from dsci.host.files import digest
from dsci.host.json_files import read_cached_json, write_json
from dsci.model.job import DEEPSPEED
from dsci.model.record import Counts, Hardware, Identity, Record, Revision, Status, identity_of
from dsci.report.invocation import chosen_parts, portable_pytest_arguments
from dsci.report.loss import (
    Expected,
    expected_after,
    expected_by_both,
    guided_by_full_runs,
    with_losses_accepted,
)
from dsci.report.results import Results
from dsci.store.home import Home, locked

PAST = "past.json.gz"
KEPT_RUNS = 40
KEPT_KINDS = 64
KEPT_SELECTIONS = 16


@dataclass
class PastRun:
    id: str
    status: Status
    started: str = ""
    seconds: float = 0.0
    tests: Counts = field(default_factory=Counts)
    commit: str = ""
    excused: int = 0


@dataclass
class GreenRun:
    id: str
    started: str = ""
    partial: bool = False
    revisions: dict[str, Revision] = field(default_factory=dict)
    packages: dict[str, str] = field(default_factory=dict)
    toolchain: dict[str, str] = field(default_factory=dict)
    hardware: Hardware = field(default_factory=Hardware)
    passed: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)


@dataclass
class Past:
    # Oldest first.
    runs: list[PastRun] = field(default_factory=list)
    green: GreenRun | None = None
    # Tests that failed after that green run and have not passed since.
    failing: list[str] = field(default_factory=list)
    expected: Expected = field(default_factory=Expected)
    # In the history of partial runs: what each choice of tests expects, least recently used first.
    selections: dict[str, Expected] = field(default_factory=dict)
    # Of its runs. None in files that don't say.
    identity: Identity | None = None


def total_tests(record: Record) -> Counts:
    counts = [phase.tests for phase in record.phases]
    return Counts(
        passed=sum(tests.passed for tests in counts),
        failed=sum(tests.failed for tests in counts),
        skipped=sum(tests.skipped for tests in counts),
        flaky=sum(tests.flaky for tests in counts),
    )


def as_past_run(record: Record) -> PastRun:
    source = record.revisions.get(DEEPSPEED, Revision(""))
    commit = source.commit or source.version
    excused = sum(phase.excused for phase in record.phases)
    return PastRun(
        record.id, record.status, record.started, record.seconds, total_tests(record), commit, excused
    )


def past_of(home: Home, folder: Path, record: Record) -> Past:
    """What came before a run: the copy in its folder, else what the job's history has from before it."""
    if (folder / PAST).is_file():
        past = _load(folder / PAST)
        return past if record.partial else replace(past, expected=_stored(past, record))
    past = _history(home, record)
    expected = _expected(home, past, record)
    if record.partial:
        # A full run can vouch for a part of the job, but not the other way round.
        full = _history(home, replace(record, partial=False, install_only=False))
        greens = [green for green in (past.green, full.green) if green and green.id < record.id]
        past.green = max(greens, key=lambda green: green.id, default=None)
        past.failing = sorted({*past.failing, *full.failing})
    if past.green is None:
        whole = replace(record, partial=False, install_only=False)
        past.green = _green_of_any_identity(home, record) or _green_of_any_identity(home, whole)
    earlier = [run for run in past.runs if run.id < record.id]
    return Past(
        runs=earlier,
        green=past.green if past.green and past.green.id < record.id else None,
        failing=past.failing if len(earlier) == len(past.runs) else [],
        expected=expected if expected.last_run < record.id else Expected(),
    )


def remember(home: Home, results: Results, past: Past) -> None:
    """Keep `past` in the run's folder, and add the run to its job's history."""
    write_json(results.folder / PAST, past)
    file = _history_file(home, results.record)
    with locked(file.parent, "write"):
        write_json(file, _extended(_expecting(home, _history(home, results.record), results), results))
        kinds = sorted(file.parent.glob("*.json.gz"), key=lambda kind: kind.stat().st_mtime)
        for stale in kinds[:-KEPT_KINDS]:
            stale.unlink()


def accept_losses_of_every_kind(home: Home, job: str) -> None:
    folder = home.history / job
    with locked(folder, "write"):
        for file in folder.glob("*.json.gz"):
            past = _load(file)
            write_json(file, replace(past, expected=with_losses_accepted(past.expected)))


def _expected(home: Home, past: Past, record: Record) -> Expected:
    own = _stored(past, record)
    if not (record.partial or record.shard):
        return own if own.last_run else _expected_of_a_first_run(home, record)
    whole = replace(record, partial=False, install_only=False, shard="")
    full = _stored(_history(home, whole), whole)
    return guided_by_full_runs(own, full) if full.last_run < record.id else own


def _expected_of_a_first_run(home: Home, record: Record) -> Expected:
    """The tests that pass both with other ranks and with other pins.

    A pull request has only the nightly's two runs to go by, and each differs from it in one of these.
    """
    own = record.identity
    if own is None or record.install_only:
        return Expected()
    files = (home.history / own.job).glob("*.json.gz")
    pasts = [_load(file) for file in files if not re.search("-(partial|install-only|shard)", file.name)]
    alike = [
        (past.identity, past.expected)
        for past in sorted(pasts, key=lambda past: -len(past.runs))
        if past.identity and replace(past.identity, ranks=own.ranks, unpinned=own.unpinned) == own
    ]
    same_pins = next((expected for other, expected in alike if other.unpinned == own.unpinned), None)
    same_ranks = next((expected for other, expected in alike if other.ranks == own.ranks), None)
    return expected_by_both(same_pins, same_ranks) if same_pins and same_ranks else Expected()


def _stored(past: Past, record: Record) -> Expected:
    if record.partial:
        return past.selections.get(_selection(record), Expected())
    if past.green and not past.expected.last_run:
        # An earlier release kept only the green run.
        arrived_in = dict.fromkeys(past.green.passed, "")
        return Expected(last_run=past.green.id, arrived_in=arrived_in, skipped=past.green.skipped)
    return past.expected


def _expecting(home: Home, past: Past, results: Results) -> Past:
    record = results.record
    if _stored(past, record).last_run >= record.id:
        return past
    expected = expected_after(results, _expected(home, past, record))
    if not record.partial:
        return replace(past, expected=expected)
    others = [item for item in past.selections.items() if item[0] != _selection(record)]
    # A choice that has lost tests is the last to be forgotten.
    others.sort(key=lambda item: bool(item[1].lost))
    return replace(past, selections=dict([*others, (_selection(record), expected)][-KEPT_SELECTIONS:]))


def _selection(record: Record) -> str:
    return digest(chosen_parts(record.options), portable_pytest_arguments(record))


def _extended(past: Past, results: Results) -> Past:
    record = results.record
    runs = sorted({run.id: run for run in (*past.runs, as_past_run(record))}.values(), key=lambda run: run.id)
    extended = replace(past, runs=runs[-KEPT_RUNS:], identity=record.identity)
    if past.green and past.green.id > record.id:
        return extended
    passed, failed, skipped = (
        {case.id for case in results.cases if case.outcome == outcome}
        for outcome in ("passed", "failed", "skipped")
    )
    if record.status != "passed":
        return replace(extended, failing=sorted((set(past.failing) - passed) | failed))
    green = GreenRun(
        id=record.id,
        started=record.started,
        partial=record.partial,
        revisions=record.revisions,
        packages=record.packages,
        toolchain=record.toolchain,
        hardware=record.hardware,
        passed=sorted(passed),
        skipped=sorted(skipped - passed),
    )
    return replace(extended, green=green, failing=[])


def _history_file(home: Home, record: Record) -> Path:
    """One for each identity and each kind of run, such as a partial one."""
    shared = _shared_file(home, record)
    if record.identity is None:
        return shared
    return shared.with_name(shared.name.replace(".", f".{digest(record.identity)}.", 1))


def _shared_file(home: Home, record: Record) -> Path:
    """Where records without an identity keep their history."""
    identity = identity_of(record)
    kind = [
        identity.stack,
        "rehearsal" if identity.rehearsal else "",
        f"ranks-{identity.ranks}" if identity.ranks else "",
        "partial" if record.partial else "",
        "install-only" if record.install_only else "",
        f"shard-{record.shard.replace('/', '-of-')}" if record.shard else "",
    ]
    job, name = (re.sub(r"[^\w-]", "_", part) for part in (identity.job, "-".join(filter(None, kind))))
    return home.history / job / f"{name}.json.gz"


def _history(home: Home, record: Record) -> Past:
    """An identity's first run goes on from the history that all identities once shared."""
    own = _history_file(home, record)
    return _load(own if own.exists() else _shared_file(home, record))


def _green_of_any_identity(home: Home, record: Record) -> GreenRun | None:
    """The newest green run of this kind on any Python, pins or source: the baseline of a first run."""
    shared = _shared_file(home, record)
    files = shared.parent.glob(shared.name.replace(".", ".*.", 1))
    greens = (past.green for past in map(_load, files) if past.green and past.green.id < record.id)
    return max(greens, key=lambda green: green.id, default=None)


def _load(file: Path) -> Past:
    # It is a cache: if it is missing or damaged, the history starts again.
    return read_cached_json(file, Past) or Past()
