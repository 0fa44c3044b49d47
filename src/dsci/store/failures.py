"""The tests that have failed on a checkout and not passed since, for `--failed` and pytest's `--lf`."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path, PurePath

from dsci.host.files import digest
from dsci.host.json_files import read_cached_json, write_json
from dsci.model.case import Case
from dsci.model.record import Identity, Record, identity_of
from dsci.store.home import Home


@dataclass(frozen=True)
class FailedTest:
    phase: str
    id: str
    # It failed in the last run, or that run was to repeat it and did not get to it.
    is_recent: bool = True


def read_failures(home: Home, identity: Identity) -> list[FailedTest]:
    return read_cached_json(_file(home, identity), list[FailedTest]) or []


def remember_failures(home: Home, record: Record, cases: Iterable[Case]) -> None:
    """A run that got to no test, as after a compile error, changes nothing."""
    outcomes = {(case.phase, case.id): case.outcome for case in cases}
    if not outcomes:
        return
    identity = identity_of(record)
    # A file or folder that could not be imported is mended once any of its tests has run.
    files = {(phase, PurePath(name.partition("::")[0])) for phase, name in outcomes}
    settled = {*outcomes, *((phase, str(path)) for phase, file in files for path in (file, *file.parents))}
    was_a_repeat = record.options.failed
    ran_everything = record.status == "passed" and not (record.partial or record.shard)
    # What a green repeat of them all did not find is gone.
    is_whole_repeat = record.status == "passed" and not record.options.phases
    repeated_recent = is_whole_repeat and was_a_repeat and not record.pytest_arguments
    repeated_all = is_whole_repeat and record.pytest_arguments in (["--lf"], ["--last-failed"])
    earlier = [
        replace(test, is_recent=test.is_recent and was_a_repeat)
        for test in read_failures(home, identity)
        if not (ran_everything or repeated_all or (repeated_recent and test.is_recent))
        and (test.phase, test.id) not in settled
    ]
    new = [FailedTest(*test) for test, outcome in outcomes.items() if outcome == "failed"]
    write_json(_file(home, identity), [*earlier, *new])


def _file(home: Home, identity: Identity) -> Path:
    return home.history / identity.job / f"failed-{digest(identity.source)}.json"
