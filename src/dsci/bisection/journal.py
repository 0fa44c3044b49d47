"""The trials that a bisection has finished, so that it can resume."""

from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from dsci.bisection.candidate import Candidate
from dsci.host.files import remove
from dsci.host.json_files import write_json
from dsci.model.errors import Failure
from dsci.model.options import Options
from dsci.store.runs import load_record

FORMAT = 2


@dataclass(frozen=True)
class Scope:
    """The part of the job that a trial runs. By default it is all of it."""

    phases: tuple[str, ...] = ()
    pytest_arguments: tuple[str, ...] = ()
    # The folder of the run whose order of tests is repeated.
    replay: str = ""
    last_step: str = ""

    def applied_to(self, options: Options) -> Options:
        return replace(
            options,
            phases=self.phases or options.phases,
            pytest_arguments=self.pytest_arguments,
            replay=Path(self.replay) if self.replay else None,
        )


@dataclass(frozen=True)
class JournalEntry:
    """An entry of the journal. The verdict is read from the run's own folder."""

    candidate: Candidate
    scope: Scope
    folder: str
    seconds: float
    seed: int | None
    format: int = 1


def read_journal(file: Path) -> list[JournalEntry]:
    """Of a journal that is cut short or damaged, the entries before the damage."""
    content = file.read_bytes() if file.exists() else b""
    while end := content.rfind(b"}") + 1:
        try:
            return msgspec.json.decode(content[:end] + b"]", type=list[JournalEntry])
        except (msgspec.DecodeError, UnicodeDecodeError):
            content = content[: end - 1]
    return []


def write_journal(file: Path, runs: list[JournalEntry]) -> None:
    write_json(file, [replace(run, format=FORMAT) for run in runs])


def migrate_journal(file: Path, job: str, options: Options) -> None:
    """Move here a journal of format 1 that has the same ends and options.

    A bisection's folder is named by a digest of its job and options, and those have had other fields.
    """
    for older in sorted(file.parent.parent.glob(f"{job}-*/{file.name}")):
        runs = read_journal(older)
        if all(run.format == 1 for run in runs) and (fitting := [run for run in runs if _had(run, options)]):
            write_journal(file, fitting)
            remove(older)
            return


def _had(run: JournalEntry, options: Options) -> bool:
    try:
        stored = load_record(Path(run.folder)).options
    except Failure:
        return False
    # The candidate decides the first three, and each trial has a seed of its own unless the user gave one.
    expected = replace(
        run.scope.applied_to(options),
        source=stored.source,
        refs=stored.refs,
        versions=stored.versions,
        seed=stored.seed if options.seed is None else options.seed,
    )
    return stored.arguments() == expected.arguments()
