"""Which jobs a pull request from this branch would start, and which tests its change can affect."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from dsci.engine.actions.selection.choice import ChangeImpact, Choice
from dsci.engine.actions.selection.narrowing import new_snapshots
from dsci.engine.actions.selection.origin import fitting_map, this_machine
from dsci.engine.actions.selection.stored import stored_maps
from dsci.engine.actions.selection.use_map import NoChoice, read_map
from dsci.engine.actions.selection.versions import WorkingFiles
from dsci.engine.core.log import Log
from dsci.engine.core.plan import Plan, make_plan
from dsci.engine.core.shell import open_shell
from dsci.engine.enter import prepared_without_a_run
from dsci.github.filters import on_pull_request
from dsci.host.git import Git
from dsci.model.job import Job
from dsci.model.options import Options
from dsci.model.record import Identity
from dsci.report.outline import counted, duration
from dsci.report.plain import one_line
from dsci.store.home import Home


def describe_affected(jobs: Sequence[Job], folder: Path, base: str) -> str:
    working = _working_files(folder)
    git = Git(working.root)
    base = base or git.base_branch()
    files = sorted(working.differs_from(git.merge_base(base)))
    lines = [f"{counted(len(files), 'file')} changed since this branch left {base}."]
    if uncommitted := len(working.uncommitted):
        lines.append(
            f"That includes {uncommitted:,} with uncommitted edits, which CI sees once they are pushed."
        )
    lines.append("")
    verdicts = {job.name: on_pull_request(job.workflow, files) for job in jobs}
    width = max(map(len, verdicts), default=0)
    for name, verdict in sorted(verdicts.items(), key=lambda item: not item[1].run):
        lines.append(f"{'run ' if verdict.run else 'skip'}  {name:{width}}  {verdict.reason}")
    return "\n".join(lines).encode(errors="replace").decode()


def describe_affected_tests(jobs: Sequence[Job], folder: Path, base: str) -> str:
    """For the newest map of each job that has one."""
    working = _working_files(folder)
    git = Git(working.root)
    fork = git.merge_base(base or git.base_branch())
    parts = [
        "\n".join(_tests_of(job, maps[0], working, fork))
        for job in jobs
        if (maps := stored_maps(working.home, job.name))
    ]
    no_map = "There is no map yet, so --changed would run every test. A run with --record-use makes one."
    return ("\n\n".join(parts) or no_map).encode(errors="replace").decode()


def _working_files(folder: Path) -> WorkingFiles:
    return WorkingFiles(Path(Git(folder).text("rev-parse", "--show-toplevel")), Home.locate())


def _tests_of(job: Job, map_file: Path, working: WorkingFiles, fork: str) -> Iterator[str]:
    try:
        plan = _plan_for(job, read_map(map_file).origin.identity, working.root)
        change = ChangeImpact(fitting_map(plan), working.root, fork, working)
    except NoChoice as refusal:
        yield f"{job.name}: --changed would run every test. {refusal.cause.message}"
        return
    name = " ".join([job.name, *plan.options.arguments()])
    snapshots = {}
    if change.start_ups_to_compare({phase.name for phase in plan.phases}):
        with prepared_without_a_run(plan) as prepared:
            snapshots = new_snapshots(prepared, change)
    with open_shell(Log(working.root)) as shell:
        choice = change.choose(snapshots, this_machine(plan, shell))
    if change.is_empty and not choice.chosen:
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
        python=identity.python,
        host_torch=identity.host_torch and not job.stack(identity.stack).image_torch,
    )
    return make_plan(job, options, checkout)


def _share(choice: Choice) -> str:
    seconds = sum(test.seconds for test in choice.chosen)
    whole = seconds + sum(test.seconds for test in choice.left_out)
    tests = counted(len(choice.chosen) + len(choice.left_out), "test")
    return f"{len(choice.chosen):,} of {tests}, which took {duration(seconds)} of {duration(whole)}"
