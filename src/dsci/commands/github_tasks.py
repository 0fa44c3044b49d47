"""The tasks for GitHub. Each imports its work late, so that other commands start quickly."""

from pathlib import Path

from invoke.context import Context
from invoke.tasks import task

from dsci.catalog import all_jobs, find_job
from dsci.commands.errors import plain_errors, refuse_dry


@task(
    help={
        "check": "Write nothing, and fail if a file differs from what the jobs say.",
        "prune": "Also delete the generated files that belong to no job.",
    }
)
def workflows(context: Context, check: bool = False, prune: bool = False) -> None:
    """Write the GitHub workflows from the jobs."""
    from dsci.github.generated import find_drift, find_root, listed_labels, mend_drift, refuse_drift

    refuse_dry(context)
    with plain_errors():
        root = find_root(Path.cwd())
        drift = find_drift(root, all_jobs())
        if not (check or prune) and any(item.kind == "leftover" for item in drift):
            drift = find_drift(root, all_jobs(), listed_labels(root))
        if check:
            refuse_drift(drift)
        else:
            mend_drift(root, [item for item in drift if prune or item.kind != "leftover"])
    leftovers = [item.path for item in drift if item.kind == "leftover"]
    for item in drift:
        if item.path not in leftovers:
            print(f"Wrote {item.path}")
    for path in leftovers:
        print(f"Removed {path}" if prune else f"Kept {path}, which belongs to no job. --prune deletes it.")
    if prune or not leftovers:
        print("The workflows match the jobs.")


@task(help={"base": "The branch that the pull request would go into. Default: the default branch."})
def affected(_context: Context, base: str = "") -> None:
    """Show which jobs CI would start for this branch, and why."""
    from dsci.github.affected import describe_affected

    with plain_errors():
        print(describe_affected(all_jobs(), Path.cwd(), base))


@task(
    help={
        "package": "What runners install: a git URL@REF, a wheel or a clone. Default: this installation's.",
        "force": "Replace files that exist.",
    }
)
def init(context: Context, package: str = "", force: bool = False) -> None:
    """Write the noxfile, tasks file and workflows into a DeepSpeed checkout."""
    from dsci.github.adopt import adopt

    refuse_dry(context)
    with plain_errors():
        written = adopt(all_jobs(), Path.cwd(), package, force)
    print("\n".join(f"Wrote {name}" for name in written) or "Everything is already in place.")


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
