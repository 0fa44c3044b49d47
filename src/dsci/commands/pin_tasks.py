"""`invoke lock` and `invoke durations`."""

import re
from pathlib import Path

from invoke.context import Context
from invoke.tasks import task
from packaging.utils import canonicalize_name

from dsci.commands.errors import plain_errors, refuse_dry
from dsci.model.errors import Failure
from dsci.model.job import Job, Stack
from dsci.model.names import parse_pin, split_list
from dsci.project.project import Project


@task(
    help={
        "job": "Only this job's lock, or those of several with commas between them.",
        "stack": "The stack (default: current). One with a date has no lock, and is only resolved.",
        "keep": "Keep the locked versions that still fit, instead of taking the newest.",
        "package": "Move only this package: NAME to its newest version, or NAME==VERSION. May repeat.",
        "git": "Move a companion's pin instead: NAME for its head, or NAME=REF.",
        "toolchains": "Lock the CUDA toolkits, ccache and libaio instead.",
        "driver": "Lock deepspeed-ci's own dependencies instead.",
    },
    iterable=["package"],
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
    package: list[str] | None = None,
) -> None:
    """Refresh the pins, and print what moved. In a DeepSpeed checkout they go to .dsci/requirements."""
    from dsci.maintenance import locking

    refuse_dry(context)
    with plain_errors():
        project = Project.find(Path.cwd())
        jobs = [project.job(name) for name in split_list(job)] or project.jobs
        stacks = locking.stacks_to_lock(project, jobs, stack)
        if not stacks:
            jobs[0].stack(stack)
        if git:
            print("{} -> {}".format(*locking.bump_git_pin(project.pins, git, stack, stacks.keys())))
        if toolchains:
            locking.lock_toolchains(project.pins, upgrade=not keep)
        if driver:
            locking.lock_driver(upgrade=not keep)
        if not (git or toolchains or driver):
            # A stack with a date has no lock to refresh, and may need an index that is out of reach.
            chosen = [pair for pair in stacks.values() if job or stack != "current" or not pair[1].as_of]
            _lock_stacks(project, chosen, not keep, package or [], only_its_stacks=len(jobs) > 1 or not job)


def _lock_stacks(
    project: Project, stacks: list[tuple[Job, Stack]], upgrade: bool, typed: list[str], only_its_stacks: bool
) -> None:
    from dsci.maintenance import locking

    pins = project.pins
    packages = dict(
        parse_pin(text) if re.search("[=<>~ ]", text.strip()) else (canonicalize_name(text.strip()), "")
        for text in typed
    )
    # Only a stack that was named, and a version with it, can gain a package.
    if packages and (only_its_stacks or not all(packages.values())):
        stacks = [(job, stack) for job, stack in stacks if locking.stack_has_any(pins, stack, packages)]
        if not stacks:
            raise Failure(
                f"There is no {', '.join(packages)} in the locks.",
                "To add a new package, give --job and NAME==VERSION.",
            )
    for job, stack in stacks:
        own = {
            name: version
            for name, version in packages.items()
            if not only_its_stacks or locking.stack_has_any(pins, stack, [name])
        }
        moves = locking.lock_stack(pins, job, stack, upgrade, own)
        result = "resolves" if stack.as_of else f"locked in {pins.stack_lock(stack)}"
        print(
            f"{stack.pins}: {result}",
            *(moves or ([] if stack.as_of else ["nothing moved"])),
            sep="\n  ",
            flush=True,
        )
    locking.lock_releases(pins, (stack.deepspeed for _, stack in stacks))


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
