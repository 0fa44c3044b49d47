"""Running the checks one after another, on one budget."""

import secrets
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from dsci.check.judging import judge, judge_by_another
from dsci.check.planning import Stage, Task, needs_device
from dsci.check.verdict import State, Verdict
from dsci.engine.actions.selection.change import Change
from dsci.engine.lifecycle import run_job, signals_restored
from dsci.host import console
from dsci.report.brief import print_failures
from dsci.report.publish import publish
from dsci.report.summary import Summary

# A rehearsal needs a virtualenv of its own, which less than this share of the budget is not worth.
_LEAST_SHARE_FOR_A_REHEARSAL = 0.25
_LEAST_SHARE_FOR_A_JOB = 0.1


def run_checks(tasks: Sequence[Task], change: Change, budget: float) -> Iterator[Verdict]:
    """Raises KeyboardInterrupt if a run is cancelled."""
    summaries: dict[str, Summary] = {}
    seconds_left = budget
    for place, task in enumerate(tasks):
        if task.covered_by:
            yield judge_by_another(task, summaries.get(task.covered_by), change)
            continue
        if task.stage is Stage.REHEARSALS and seconds_left < budget * _LEAST_SHARE_FOR_A_REHEARSAL:
            why = f"{needs_device(task.plan.job)} No time was left to rehearse it."
            yield Verdict(task.name, State.LEFT, why)
            continue
        sharers = sum(other.stage is task.stage and not other.covered_by for other in tasks[place:])
        seconds = max(seconds_left / sharers, budget * _LEAST_SHARE_FOR_A_JOB)
        summary = summaries[task.name] = _run(task, change, float(f"{seconds:.3g}"))
        seconds_left -= summary.record.selected.seconds_spent if summary.record.selected else 0
        yield judge(task, summary, change)


def describe(task: Task) -> str:
    """For `--dry-run`."""
    if task.covered_by:
        return f"shares the run of {task.covered_by}"
    command = shlex.join(["dsci", "run", task.name, *task.plan.options.arguments()])
    return f"{command}, if time is left" if task.stage is Stage.REHEARSALS else command


def _run(task: Task, change: Change, seconds: float) -> Summary:
    plan = task.plan
    if plan.phases:
        plan = replace(plan, options=replace(plan.options, budget=seconds, seed=secrets.randbelow(2**31)))
    console.show(f"Checking {task.name}")
    with signals_restored():
        folder, _ = run_job(plan, ["dsci", "run", task.name], lambda _: None)
        summary = publish(plan.home, folder, show=partial(_show, task, change), with_page=False)
    if summary.record.status == "cancelled":
        raise KeyboardInterrupt
    return summary


def _show(task: Task, change: Change, summary: Summary) -> None:
    if summary.record.status == "failed" and judge(task, summary, change).state is State.FAILED:
        print_failures(summary, task.plan.project.typed_in)
