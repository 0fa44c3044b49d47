"""What is kept of a damaged journal, and which journal of format 1 is taken over."""

import msgspec
import pytest

from dsci.bisection.candidate import Candidate
from dsci.bisection.journal import JournalEntry, Scope, migrate_journal, read_journal, write_journal
from dsci.model.options import Options
from dsci.model.record import Record
from dsci.store.runs import save_record

CANDIDATE = Candidate((("deepspeed", "a" * 40),))


def test_a_journal_that_is_cut_short_keeps_its_whole_entries(tmp_path):
    file = tmp_path / "journal.json"
    write_journal(file, [JournalEntry(CANDIDATE, Scope((), ("é[}]",)), f"/{n}", 1.0, n) for n in range(3)])
    runs, whole = read_journal(file), file.read_bytes()
    assert len(runs) == 3
    for length in range(len(whole)):
        file.write_bytes(whole[:length])
        assert read_journal(file) == runs[: whole[:length].count(b'"format":2}')]


@pytest.mark.parametrize(
    ("options", "is_taken"), [(Options(ranks=2), True), (Options(), False), (Options(ranks=2, seed=6), False)]
)
def test_a_journal_of_format_1_is_taken_only_by_a_bisection_with_its_options(tmp_path, options, is_taken):
    older, file = tmp_path / "job-old/journal-1.json", tmp_path / "job-new/journal-1.json"
    repeat = "dsci run job --source /private --phase unit --ranks 2 --seed 5"
    save_record(older.parent / "trial", Record("1", "job", status="failed", repeat=repeat.split()))
    run = JournalEntry(CANDIDATE, Scope(("unit",), ("a.py::t",)), str(older.parent / "trial"), 1.0, 5)
    older.write_bytes(msgspec.json.encode([run]).replace(b',"format":1', b""))
    migrate_journal(file, "job", options)
    assert (len(read_journal(file)), older.exists()) == (is_taken, not is_taken)
