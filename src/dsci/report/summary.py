"""Everything that a report says, in no particular format."""

import heapq
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from dsci.model.case import Case
from dsci.model.errors import Failure
from dsci.model.record import KNOWN_FAILURE, NO_MODEL_HUB, Cause, Counts, Record, identity_of
from dsci.report.changes import SinceGreen, fixed_tests, since_green
from dsci.report.grouping import FailureGroup
from dsci.report.history import Past, PastRun, as_past_run, past_of, total_tests
from dsci.report.locate import runs_under
from dsci.report.loss import Loss, find_loss
from dsci.report.rerun import failed_tests_command, repeat_command, same_order_command
from dsci.report.results import Results, load_results
from dsci.report.shards import merge_pasts, merge_shards
from dsci.store.home import Home
from dsci.store.runs import RECORD, RUN_ID, is_run, load_record

_SLOWEST = 10


@dataclass
class Skip:
    reason: str
    tests: int
    known_failure: bool
    # A known failure, or a test that assumes a GPU.
    excused: bool = False


@dataclass
class Summary:
    folder: Path
    # Its status, causes and counts already agree with the JUnit files.
    record: Record
    tests: Counts
    cases: list[Case]
    failures: list[FailureGroup]
    skips: list[Skip]
    flaky: list[Case]
    slowest: list[Case]
    fixed: list[str]
    since_green: SinceGreen | None
    loss: Loss | None
    # Oldest first; it ends with this run.
    history: list[PastRun]
    repeat: str
    repeat_failed: str
    # For failures that got no second try, and so may depend on the order.
    repeat_in_order: str = ""

    @property
    def excused(self) -> int:
        return sum(phase.excused for phase in self.record.phases)

    @property
    def without_model(self) -> int:
        """How many tests count as skipped because they could not download a model."""
        return sum(skip.tests for skip in self.skips if skip.reason == NO_MODEL_HUB)

    @property
    def first_cause(self) -> Cause | None:
        if self.record.causes:
            return self.record.causes[0]
        if self.failures:
            group = self.failures[0]
            return Cause(group.message, detail=group.detail, file=group.file, line=group.line)
        return None


def summarize(home: Home, folder: Path) -> Summary:
    """Report on a run's folder, or on a folder that holds runs: its shards merged, else its newest run."""
    runs = [folder] if is_run(folder) else _runs_to_report(folder)
    results = [load_results(run) for run in runs]
    pasts = [past_of(home, one.folder, one.record) for one in results]
    if results[0].record.shard and not _names_one_run(home, folder, results[0]):
        return summarize_results(merge_shards(folder, results), merge_pasts(results, pasts))
    return summarize_results(results[0], pasts[0])


def _names_one_run(home: Home, folder: Path, results: Results) -> bool:
    """A folder of downloads may be a run too: GitHub unpacks a lone artifact without a folder of its own."""
    return folder == results.folder and (folder.name == results.record.id or home.runs in folder.parents)


def summarize_results(results: Results, past: Past) -> Summary:
    record, cases = results.record, results.cases
    reasons = Counter((case.message, case.is_excused) for case in cases if case.outcome == "skipped")
    timed = (case for case in cases if case.outcome != "skipped" and case.seconds)
    return Summary(
        folder=results.folder,
        record=record,
        tests=_each_file_once(total_tests(record), cases),
        cases=cases,
        failures=results.failures.biggest_first(),
        skips=[
            Skip(reason, tests, reason.startswith(KNOWN_FAILURE), excused)
            for (reason, excused), tests in reasons.most_common()
        ],
        flaky=[case for case in cases if case.flaky],
        slowest=heapq.nlargest(_SLOWEST, timed, key=lambda case: case.seconds),
        fixed=fixed_tests(results, past),
        since_green=since_green(results, past),
        loss=find_loss(results, past.expected),
        history=[*past.runs, as_past_run(record)],
        repeat=repeat_command(record),
        repeat_failed=failed_tests_command(record, cases),
        repeat_in_order=same_order_command(record, [case for case in cases if not case.second_try]),
    )


def _each_file_once(tests: Counts, cases: list[Case]) -> Counts:
    """A file that cannot be imported fails in each phase and shard."""
    files = [case.id for case in cases if case.outcome == "failed" and "::" not in case.id]
    return replace(tests, failed=tests.failed - len(files) + len(set(files)))


def _runs_to_report(folder: Path) -> list[Path]:
    runs = runs_under(folder) if folder.is_dir() else []
    records = {run: load_record(run) for run in runs if (run / RECORD).is_file()}
    newest = max((record.id for record in records.values()), default="")
    for run in runs:
        # A run without its record may be passed over only if its name shows that it is older.
        if run not in records and not (RUN_ID.fullmatch(run.name) and run.name < newest):
            records[run] = load_record(run)
    if not records:
        raise Failure(f"There is no run in {folder}.", f"A run is a folder that has a {RECORD}.")
    oldest_first = sorted(records, key=lambda run: records[run].id)
    newest_by_job = {records[run].job: run for run in oldest_first}
    if len(newest_by_job) > 1:
        choices = "".join(f"\n  {run}" for run in newest_by_job.values())
        raise Failure(f"{folder} holds runs of {len(newest_by_job)} jobs.", f"Name one:{choices}")
    # A matrix has a run for each Python or stack. A red one is only mended by a newer run of its own kind.
    newest_of_each_kind = {identity_of(records[run]): run for run in oldest_first}.values()
    whole = [run for run in reversed(oldest_first) if run in newest_of_each_kind and not records[run].shard]
    if red := next((run for run in whole if load_results(run).record.status != "passed"), None):
        return [red]
    return [run for run in oldest_first if records[run].shard] or oldest_first[-1:]
