"""The tasks for GitHub. Each imports its work late, so that other commands start quickly."""

from pathlib import Path

from invoke.context import Context
from invoke.tasks import task

from dsci.catalog import all_jobs, find_job
from dsci.commands.errors import plain_errors, refuse_dry
from dsci.model.names import split_list
from dsci.project.project import Project


@task(
    help={
        "check": "Write nothing, and fail if a file differs from what the jobs say.",
        "prune": "Also delete the generated files that belong to no job.",
    }
)
def workflows(context: Context, check: bool = False, prune: bool = False) -> None:
    """Write the GitHub workflows from the jobs."""
    from dsci.github.generated import update_workflows

    refuse_dry(context)
    with plain_errors():
        for line in update_workflows(Path.cwd(), all_jobs(), check, prune):
            print(line)


@task(
    help={
        "base": "The branch that the pull request would go into. Default: upstream's or origin's master.",
        "tests": "List the tests that --changed would run instead, each with why and its time.",
    }
)
def affected(_context: Context, base: str = "", tests: bool = False) -> None:
    """Show which jobs CI would start for this branch, and why."""
    from dsci.github.affected import describe_affected, describe_affected_tests

    with plain_errors():
        print((describe_affected_tests if tests else describe_affected)(all_jobs(), Path.cwd(), base))


@task(
    help={
        "package": "What runners install: a git URL@REF, a wheel or a clone. Default: this installation's.",
        "force": "Replace files that exist.",
        "job": "Take this job's workflow, and no other new one. May repeat.",
        "all": "Take every job's workflow and the weekly relock, also those that the checkout lacks.",
        "relock": "Also take the weekly workflow that refreshes the pins.",
    },
    iterable=["job"],
)
def init(
    context: Context,
    package: str = "",
    force: bool = False,
    job: list[str] | None = None,
    all: bool = False,
    relock: bool = False,
) -> None:
    """Write the noxfile, tasks file and workflows into a DeepSpeed checkout."""
    from dsci.github.adopt import WantedWorkflows, plan_adoption

    refuse_dry(context)
    with plain_errors():
        request = WantedWorkflows(tuple(map(find_job, split_list(",".join(job or ())))), all, relock)
        adoption = plan_adoption(all_jobs(), Path.cwd(), package, request)
        for line in adoption.describe():
            print(line, flush=True)
        adoption.write(force)
    print("\n".join(f"Wrote {name}" for name in adoption.changes) or "Everything is already in place.")
    for line in adoption.next_steps():
        print(line)


@task(
    auto_shortflags=False,
    help={
        "job": "The job that ran.",
        "result": "GitHub's word for how it ended: success, failure, cancelled or skipped.",
        "run": "The run's folder, if there is one.",
    },
)
def update_issue(context: Context, job: str, result: str, run: str = "") -> None:
    """Open, update or close the issue about a job's scheduled runs. The workflows call this."""
    from dsci.github.issues import track_result

    refuse_dry(context)
    with plain_errors():
        print(track_result(find_job(job), result, Path(run) if run else None))


@task(
    auto_shortflags=False,
    help={
        "locks": "The folder with the new locks.",
        "result": "GitHub's word for how the CPU jobs ended with them.",
    },
)
def propose_locks(context: Context, locks: str, result: str) -> None:
    """Open or update the pull request that refreshes the pins. The weekly workflow calls this."""
    from dsci.github import relock
    from dsci.github.generated import find_root

    refuse_dry(context)
    with plain_errors():
        root = find_root(Path.cwd())
        print(relock.propose_locks(root, Project.find(Path.cwd()).pins, Path(locks), result))
