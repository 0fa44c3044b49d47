"""From a run to its check's line in the summary."""

from collections.abc import Iterator
from pathlib import Path, PurePath

from dsci.check.planning import Task, needs_device
from dsci.check.verdict import State, Verdict
from dsci.engine.actions.budget.outline import files_of
from dsci.engine.actions.choosing import ChooseTests
from dsci.engine.actions.selection.change import Change
from dsci.engine.actions.selection.effects import is_set_up, is_setting_of_a_tool
from dsci.engine.prepare.machine import CheckMachine
from dsci.engine.prepare.packages.step import MakeVirtualenv
from dsci.engine.prepare.sources.step import FetchSources
from dsci.engine.prepare.sources.targets import find_targets
from dsci.engine.prepare.toolchain.step import ProvideToolchain
from dsci.model.case import Case
from dsci.model.options import USUAL_JOB
from dsci.model.record import NOTHING_PASSED_IN_THE_BUDGET, Cause, Record, Selected
from dsci.report.outline import counted
from dsci.report.plain import one_line
from dsci.report.summary import Summary

# These depend on the machine and the network, not on the change.
_GETTING_READY = {step.name for step in (CheckMachine, FetchSources, MakeVirtualenv, ProvideToolchain)}
_MOST_PLACES = 10


def judge(task: Task, summary: Summary, change: Change) -> Verdict:
    record = summary.record
    if _could_not_start(record, change):
        why = f"It could not start: {one_line(record.causes[0].message)}"
        return Verdict(task.name, State.LEFT, why, (_report(record),))
    if record.status != "passed" and not _only_skipped(summary):
        return _of_a_failure(task, summary)
    if task.plan.phases:
        return _of_tests(task, summary)
    if task.part:
        return Verdict(task.name, State.IN_PART, task.part)
    return Verdict(task.name, State.PASSED, "on the changed files" if record.partial else "")


def judge_by_another(task: Task, host: Summary | None, change: Change) -> Verdict:
    """For a job whose tests are among those that `host` ran on the CPU."""
    cases = _own_cases(task, host.cases, change.now.root) if host else []
    there = f"on the CPU, in {task.covered_by}"
    if failed := [case for case in cases if case.outcome == "failed"]:
        return Verdict(task.name, State.FAILED, f"{_failures(task, failed)}, {there}")
    if passed := sum(case.outcome == "passed" for case in cases):
        return Verdict(task.name, State.IN_PART, f"{passed:,} of its tests {there}")
    return Verdict(task.name, State.LEFT, f"{needs_device(task.plan.job)} None of its tests ran {there}.")


def _could_not_start(record: Record, change: Change) -> bool:
    """A change to requirements or settings may be why, and then GitHub's run would not start either."""
    steps = {cause.step for cause in record.causes}
    if record.status != "failed" or not steps or any(phase.tests.failed for phase in record.phases):
        return False
    excused = {ChooseTests.name}
    if not any(is_set_up(path) or path == "version.txt" for path in change.files):
        excused |= _GETTING_READY
    if not any(map(is_setting_of_a_tool, change.files)):
        excused |= {*record.unstarted}
    return steps <= excused


def _only_skipped(summary: Summary) -> bool:
    """The run is red, as it tested nothing. That says nothing of GitHub's, which has more tests."""
    return [cause.message for cause in summary.record.causes] == [NOTHING_PASSED_IN_THE_BUDGET]


def _of_a_failure(task: Task, summary: Summary) -> Verdict:
    record = summary.record
    why, details = _located(record.causes[0]) if record.causes else "", [_report(record)]
    if failed := [case for case in summary.cases if case.outcome == "failed"]:
        why = _failures(task, failed)
        job = "" if task.name == USUAL_JOB else f" --job {task.name}"
        details.insert(0, f"Repeat the failed tests of {task.name}: dsci test{job} --failed")
    return Verdict(task.name, State.FAILED, f"{why}{_in_a_rehearsal(task)}", tuple(details))


def _of_tests(task: Task, summary: Summary) -> Verdict:
    record, tests = summary.record, summary.tests
    assert record.selected
    selected, is_rehearsal = record.selected, task.plan.is_rehearsal
    details = tuple(_what_the_tests_left(task, selected))
    without_model = summary.without_model
    others = {
        "skipped or excused": tests.skipped - without_model,
        "could not download a model": without_model,
        f"not reached in {record.options.budget:g} s": record.unreached,
    }
    counts = [f"{number:,} {words}" for words, number in others.items() if number]
    if not tests.passed:
        why = f"No test passed here: {', '.join(counts)}." if counts else "No test is affected by the change."
        if selected.failed_in_map and not counts:
            why = "No test ran here."
        if is_rehearsal:
            return Verdict(task.name, State.LEFT, f"{needs_device(task.plan.job)} {why}")
        return Verdict(task.name, State.LEFT, why, details)
    passed = counted(tests.passed, "guessed test" if selected.why_guessed else "affected test")
    has_gaps = record.unreached or without_model or selected.why_guessed or selected.failed_in_map
    state = State.IN_PART if has_gaps or task.part or is_rehearsal else State.PASSED
    remark = ", ".join(filter(None, [passed, *counts, task.part])) + _in_a_rehearsal(task)
    return Verdict(task.name, state, remark, details)


def _what_the_tests_left(task: Task, selected: Selected) -> Iterator[str]:
    if selected.why_guessed:
        yield f"{task.name} guessed its tests. {selected.why_guessed}"
    if failed := selected.failed_in_map:
        yield f"{task.name} left out {counted(failed, 'test')} that failed when its map was recorded."
    if selected.not_run and not task.plan.is_rehearsal:
        yield f"No test of {task.name} ran this changed code:"
        yield from (f"  {place}" for place in selected.not_run[:_MOST_PLACES])
        if more := len(selected.not_run[_MOST_PLACES:]):
            yield f"  and {more} more"


def _located(cause: Cause) -> str:
    place = f"{cause.file}:{cause.line}: " if cause.file and cause.line else ""
    return one_line(f"{place}{cause.message}")


def _failures(task: Task, failed: list[Case]) -> str:
    """The first one's name can be given to `dsci test` where the command was typed."""
    paths = task.plan.own_paths
    name = paths.in_text(failed[0].id) if paths else failed[0].id
    # A file that cannot be imported fails in each phase.
    more = len({case.id for case in failed}) - 1
    return one_line(name) + (f" and {more:,} more" if more else "")


def _in_a_rehearsal(task: Task) -> str:
    return ", rehearsed on the CPU" if task.plan.is_rehearsal else ""


def _report(record: Record) -> str:
    return f"More on {record.job}: dsci report --run {record.id}"


def _own_cases(task: Task, cases: list[Case], root: Path) -> list[Case]:
    """Those in the files that the job's phases have in the checkout at `root`."""
    files = {
        file
        for phase in task.plan.phases
        for file in files_of(phase, root, find_targets(phase, root, ()))
        if not phase.picks or any(PurePath(file).name == one.file and not one.tests for one in phase.picks)
    }
    # An id starts at pytest's root, which is a phase's folder or one above it.
    bases = {base for phase in task.plan.phases for base in PurePath(phase.folder, "file").parents}
    return [case for case in cases if any(str(base / case.id.partition("::")[0]) in files for base in bases)]
