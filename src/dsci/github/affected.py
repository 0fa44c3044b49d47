"""Which jobs a pull request from this branch would start, and which tests its change can affect."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from dsci.engine.actions.choosing import new_snapshots, wants_snapshots
from dsci.engine.actions.selection.change import Change
from dsci.engine.actions.selection.choice import ChangeImpact, Choice
from dsci.engine.actions.selection.fit import fitting_map
from dsci.engine.actions.selection.stored import stored_maps
from dsci.engine.actions.selection.use_map import NoChoice, read_map
from dsci.engine.core.log import Log
from dsci.engine.core.plan import Plan, make_plan
from dsci.engine.core.shell import open_shell
from dsci.engine.enter import prepared_without_a_run
from dsci.github.started import expected_checks
from dsci.host.git import Git
from dsci.model.job import Job
from dsci.model.options import Options
from dsci.model.record import Identity
from dsci.report.outline import counted, duration
from dsci.report.plain import one_line
from dsci.store.home import Home


def change_in(folder: Path, base: str) -> Change:
    return Change.of(Path(Git(folder).text("rev-parse", "--show-toplevel")), Home.locate(), base)


def describe_change(change: Change) -> str:
    words = f"{counted(len(change.files), 'file')} changed since this branch left {change.branch}."
    if uncommitted := len(change.now.uncommitted):
        words += f" Uncommitted edits count too, and are in {counted(uncommitted, 'file')}."
    return words


def describe_affected(jobs: Sequence[Job], folder: Path, base: str) -> str:
    change = change_in(folder, base)
    lines = [describe_change(change), ""]
    checks = expected_checks(jobs, change.now.root, change.files, change.branch_on_github)
    width = max((len(check.name) for check in checks), default=0)
    for check in sorted(checks, key=lambda one: not one.verdict.run):
        lines.append(
            f"{'run ' if check.verdict.run else 'skip'}  {check.name:{width}}  {check.verdict.reason}"
        )
    return "\n".join(lines).encode(errors="replace").decode()


def describe_affected_tests(jobs: Sequence[Job], folder: Path, base: str) -> str:
    """For the newest map of each job that has one."""
    change = change_in(folder, base)
    parts = [
        "\n".join(_tests_of(job, maps[0], change))
        for job in jobs
        if (maps := stored_maps(change.now.home, job.name))
    ]
    no_map = "There is no map yet. `dsci check` fetches the nightly's, and a run with --record-use makes one."
    return ("\n\n".join(parts) or no_map).encode(errors="replace").decode()


def _tests_of(job: Job, map_file: Path, change: Change) -> Iterator[str]:
    fork = change.base.id
    try:
        plan = _plan_for(job, read_map(map_file).origin.identity, change.now.root)
        with open_shell(Log(change.now.root)) as shell:
            found = fitting_map(plan, shell, change.git, fork)
        impact = ChangeImpact(found.use, change.now.root, fork, change.now)
    except NoChoice as refusal:
        yield f"{job.name}: --changed would run every test. {refusal.cause.message}"
        return
    name = " ".join([job.name, *plan.options.arguments()])
    snapshots = {}
    if wants_snapshots(plan, found, impact):
        with prepared_without_a_run(plan) as prepared:
            snapshots = new_snapshots(prepared, impact)
    choice = impact.choose(snapshots, found.is_exact)
    if impact.is_empty and not choice.chosen:
        yield f"{name}: the change since {fork[:12]} affects no test."
        return
    for reason, group in groupby(choice.chosen.items(), key=lambda item: item[1]):
        yield f"{reason}:"
        yield from (f"  {test.seconds:6.1f} s  {one_line(test.id, 1000)}" for test, _ in group)
    if choice.not_run:
        yield "Changed code that no passing test ran:"
        yield from (f"  {place}" for place in choice.not_run)
    yield f"{name}: the change since {fork[:12]} can affect {_share(choice)}. New tests would run too."


def _plan_for(job: Job, identity: Identity, checkout: Path) -> Plan:
    options = Options(
        stack=identity.stack,
        accelerator="cpu" if identity.rehearsal else "",
        ranks=identity.ranks,
        host_torch=identity.host_torch and not job.stack(identity.stack).image_torch,
    )
    return make_plan(job, options, checkout)


def _share(choice: Choice) -> str:
    seconds = sum(test.seconds for test in choice.chosen)
    whole = seconds + sum(test.seconds for test in choice.left_out)
    tests = counted(len(choice.chosen) + len(choice.left_out), "test")
    return f"{len(choice.chosen):,} of {tests}, which took {duration(seconds)} of {duration(whole)}"
