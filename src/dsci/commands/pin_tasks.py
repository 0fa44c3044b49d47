"""`invoke lock` and `invoke durations`."""

from pathlib import Path

from invoke.context import Context
from invoke.tasks import task

from dsci.commands.errors import plain_errors, refuse_dry
from dsci.model.errors import Failure
from dsci.project.project import Project


@task(
    help={
        "job": "Only this job's lock.",
        "stack": "The stack (default: current). One with a date has no lock, and is only resolved.",
        "keep": "Keep the locked versions that still fit, instead of taking the newest.",
        "git": "Move a companion's pin instead: NAME for its head, or NAME=REF.",
        "toolchains": "Lock the CUDA toolkits, ccache and libaio instead.",
        "driver": "Lock deepspeed-ci's own dependencies instead.",
    },
    auto_shortflags=False,
)
def lock(
    context: Context,
    job: str = "",
    stack: str = "current",
    keep: bool = False,
    git: str = "",
    toolchains: bool = False,
    driver: bool = False,
) -> None:
    """Refresh the pins in requirements/."""
    from dsci.maintenance import locking

    refuse_dry(context)
    with plain_errors():
        project = Project.find(Path.cwd())
        jobs = [project.job(job)] if job else project.jobs
        stacks = {item.pins: (owner, item) for owner in jobs for item in owner.stacks if item.name == stack}
        if not stacks:
            jobs[0].stack(stack)
        if git:
            print("{} -> {}".format(*locking.bump_git_pin(project.pins, git, stack)))
        if toolchains:
            locking.lock_toolchains(project.pins)
        if driver:
            locking.lock_driver(upgrade=not keep)
        if not (git or toolchains or driver):
            for owner, item in stacks.values():
                locking.lock_stack(project.pins, owner, item, upgrade=not keep)
                print(f"{item.pins}: {'resolves' if item.as_of else 'locked'}")
            locking.lock_releases(project.pins, (item.deepspeed for _, item in stacks.values()))


@task(help={"run": "A run's id, a job's name, or a folder from CI. Default: the latest run."})
def durations(context: Context, run: str = "") -> None:
    """Save a run's test durations, for --shard to split by. Commit the file."""
    import msgspec

    from dsci.engine.actions.testing.durations import durations_file, read_durations
    from dsci.host.files import write_atomically
    from dsci.report.locate import find_run
    from dsci.report.summary import summarize
    from dsci.store.home import Home

    refuse_dry(context)
    with plain_errors():
        home = Home.locate()
        folder = find_run(home, run)
        summary = summarize(home, folder) if folder else None
        if not summary or not summary.cases:
            raise Failure("That run has no tests.", "Name a run of a test job with --run.")
        project = Project.find(Path.cwd())
        saved = read_durations(project.pins, summary.record.job, project.checkout)
        for test in summary.cases:
            saved.setdefault(test.phase, {})[test.id] = round(test.seconds, 2)
        path = durations_file(project.pins, summary.record.job, project.checkout)
        write_atomically(path, msgspec.json.format(msgspec.json.encode(saved, order="sorted")) + b"\n")
    print(f"Wrote {path}.")
