"""`dsci test --watch`: the same tests again after each save."""

import logging
from collections.abc import Sequence
from pathlib import Path

import watchfiles

from dsci.commands.errors import CANCELLED, explain
from dsci.commands.run_jobs import plan_job, run_jobs
from dsci.engine.core.plan import Plan
from dsci.engine.core.typed_paths import files_to_write
from dsci.host import console
from dsci.host.git import Git
from dsci.model.errors import Failure, UsageError
from dsci.model.options import USUAL_BUDGET
from dsci.model.source import Checkout
from dsci.project.project import Project

_MILLISECONDS_BETWEEN_LOOKS = 100


def watch(project: Project, job: str, options: Sequence[str], for_pytest: Sequence[str]) -> int:
    """Runs until Ctrl-C."""
    plan = plan_job(project, job, [*options, "--", *for_pytest])
    if not isinstance(plan.source, Checkout):
        raise UsageError(f"--watch needs a checkout to watch, and {plan.source} is none.")
    if not plan.is_narrowed and plan.options.changed is None:
        options = [*options, "--budget", str(USUAL_BUDGET)]
    arguments = [*options, "--", "--ff", *for_pytest]
    if plan.options.dry_run:
        return run_jobs(project, [job], arguments, "dsci test")
    logging.getLogger("watchfiles").setLevel(logging.WARNING)
    root = plan.source.path
    saves = watchfiles.watch(
        root,
        watch_filter=watchfiles.DefaultFilter(ignore_paths=plan.home.own_folders),
        rust_timeout=_MILLISECONDS_BETWEEN_LOOKS,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    )
    # Watching starts here, so that a save during the first run counts.
    next(saves)
    while _run(project, job, arguments) != CANCELLED:
        console.show("Waiting for a save. Ctrl-C ends this.")
        saved = next(
            files for changes in saves if (files := _sources(plan, root, {path for _, path in changes}))
        )
        console.show(f"\n{saved[0]}{' and others' if saved[1:] else ''} changed.")
    return CANCELLED


def _run(project: Project, job: str, arguments: Sequence[str]) -> int:
    try:
        return run_jobs(project, [job], arguments, "dsci test")
    except Failure as refusal:
        # The next save may cure it, as when a test's file is being replaced.
        console.show(explain(refusal))
        return 1


def _sources(plan: Plan, root: Path, paths: set[str]) -> list[str]:
    """Not what git ignores, and not the reports that each run writes, which would start it again."""
    reports = files_to_write(plan.pytest, plan.project.typed_in)
    names = {
        str(path.relative_to(root))
        for path in map(Path, paths)
        if not (path.is_dir() or any(map(path.is_relative_to, reports)))
    }
    sources = names - Git(root).ignored_among(names) if names else names
    # An editor saves through a file of its own, which is gone by now.
    return sorted(name for name in sources if (root / name).exists()) or sorted(sources)
