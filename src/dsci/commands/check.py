"""`dsci check`: CI's verdict before the push."""

import argparse
import os
import time
from collections.abc import Sequence

from dsci.check.planning import Planner
from dsci.check.running import describe, run_checks
from dsci.check.verdict import State, summary_lines
from dsci.commands.run_jobs import job_with_absolute_paths
from dsci.engine.core.log import Log
from dsci.engine.core.shell import open_shell
from dsci.engine.prepare.machine import probe
from dsci.github.affected import change_in, describe_change
from dsci.github.started import expected_checks
from dsci.host import console
from dsci.host.git import Git
from dsci.model import option_values
from dsci.model.errors import UsageError
from dsci.model.options import USUAL_BUDGET
from dsci.project.project import Project


def check(project: Project, arguments: Sequence[str]) -> int:
    """Gives the exit status."""
    began, typed = time.monotonic(), _parser().parse_args(arguments)
    if not project.checkout:
        raise UsageError(f"{project.typed_in} is not in a DeepSpeed checkout.", "Type this in one.")
    _leave_the_hook(Git(project.checkout), typed.from_git)
    budget = _seconds(typed.budget)
    if typed.wheelhouse and not (project.typed_in / option_values.path([typed.wheelhouse])).is_dir():
        raise UsageError(f"The wheelhouse {typed.wheelhouse} is not a folder.")
    jobs = [job_with_absolute_paths(project, job.name) for job in project.jobs]
    change = change_in(project.checkout, typed.base.strip())
    if not change.files:
        console.show(
            f"Nothing has changed since this branch left {change.branch}, so there is nothing to check."
        )
        return 0
    console.show(describe_change(change))
    checks = expected_checks(jobs, change.now.root, change.files, change.branch_on_github)
    with open_shell(Log(change.now.root)) as shell:
        planner = Planner(project, change, _job_options(typed), budget, shell, probe(shell))
        tasks, verdicts = planner.plan([one for one in checks if one.verdict.run])
    if typed.dry_run:
        width = max((len(one.name) for one in checks if one.verdict.run), default=0)
        for task in tasks:
            console.show(f"{task.name:{width}}  {describe(task)}")
        for verdict in verdicts:
            fate = "fails" if verdict.state is State.FAILED else "is left to GitHub"
            console.show(f"{verdict.check:{width}}  {fate}. {verdict.remark}")
        return 0
    verdicts = [*run_checks(tasks, change, budget), *verdicts]
    console.show("")
    for line, colour in summary_lines(verdicts, time.monotonic() - began):
        console.show(console.coloured(line, colour))
    return int(any(verdict.state is State.FAILED for verdict in verdicts))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "dsci check",
        description="Run what GitHub would check for this branch, as far as this machine and the budget go.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add(
        "--base",
        default="",
        metavar="REF",
        help="the branch to go into; default: upstream's or origin's master",
    )
    add(
        "--budget",
        default=str(USUAL_BUDGET),
        metavar="SECONDS",
        help="the time for tests; default: %(default)s",
    )
    add("--dry-run", action="store_true", help="print what it would do about each check")
    add("--offline", action="store_true", help="use no network, and fetch no map")
    add("--wheelhouse", metavar="DIR", help="also install from this folder")
    add("--torch", choices=("cpu", "host"), help="torch's CPU build, or the torch of this Python")
    add("from_git", nargs="*", help=argparse.SUPPRESS)
    return parser


def _seconds(typed: str) -> float:
    try:
        return option_values.seconds([typed])
    except ValueError as error:
        raise UsageError(f"--budget takes {error}, not {typed!r}.") from error


def _job_options(typed: argparse.Namespace) -> list[list[str]]:
    valued = {"--wheelhouse": typed.wheelhouse, "--torch": typed.torch}
    return [
        *([["--offline"]] if typed.offline else []),
        *([flag, value] for flag, value in valued.items() if value),
    ]


def _leave_the_hook(git: Git, words: list[str]) -> None:
    """git gives a pre-push hook a remote's name and address, and variables that tie git to this clone."""
    if words and not (len(words) == 2 and words[0] in (words[1], *git.text("remote").splitlines())):
        raise UsageError(f"dsci check takes only options, not {words[0]!r}.", "Name a base with --base REF.")
    for name in git.text("rev-parse", "--local-env-vars").split():
        if not name.startswith("GIT_CONFIG"):
            os.environ.pop(name, None)
