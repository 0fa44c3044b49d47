"""The two gates. They skip a job only on good evidence; any doubt is a Failure, which means run."""

import os
import re
from collections.abc import Callable
from pathlib import Path

import msgspec

from dsci.github.filters import GateVerdict, in_merge_queue, on_pull_request
from dsci.host import actions
from dsci.host.actions import read_event
from dsci.host.git import Git
from dsci.host.github_api import GitHubRepository
from dsci.model.errors import Failure
from dsci.model.workflow import Workflow
from dsci.report.plain import one_line, without_commands


class _Settings(msgspec.Struct):
    default_branch: str


class _Run(msgspec.Struct):
    head_sha: str
    created_at: str = ""
    conclusion: str | None = "success"


class _Runs(msgspec.Struct):
    workflow_runs: list[_Run]


def judge_paths(workflow: Workflow, folder: Path, base: str) -> GateVerdict:
    """In a terminal, or with a base, the branch is judged as a pull request."""
    git, event_name = Git(folder), actions.event_name()
    if base or not event_name:
        return on_pull_request(workflow, git.changed_files(base or git.base_branch()))
    if event_name not in ("pull_request", "merge_group"):
        return GateVerdict(True, f"paths do not apply to the event {event_name!r}")
    event = read_event()
    if event_name == "pull_request" and (request := event.pull_request):
        return on_pull_request(workflow, git.changed_files(request.base.sha, request.head.sha))
    if event_name == "merge_group" and (group := event.merge_group):
        return in_merge_queue(workflow, git.changed_files(group.base_sha, group.head_sha))
    raise Failure(f"The {event_name} event names no commits.")


def judge_changes(workflow: Workflow, folder: Path, seconds: float) -> GateVerdict:
    """In a terminal, HEAD is judged as if the schedule had started it."""
    event_name = actions.event_name()
    if event_name and event_name != "schedule":
        return GateVerdict(True, f"only scheduled runs are skipped, and this is {event_name!r}")
    commit = os.environ.get("GITHUB_SHA") or Git(folder).commit_of("HEAD")
    repository = GitHubRepository(os.environ.get("GITHUB_REPOSITORY") or _origin_repository(folder), seconds)
    # A schedule always runs on the default branch.
    scheduled_branch = os.environ.get("GITHUB_REF_NAME") if event_name else None
    branch = scheduled_branch or repository.call("GET", "", _Settings).default_branch
    # Without the event, a pull request from a fork's branch of the same name would count.
    query = {"branch": branch, "status": "success", "event": "schedule", "exclude_pull_requests": "true"}
    pages = repository.pages(f"/actions/workflows/{Path(workflow.file).name}/runs", _Runs, query)
    green = [run for page in pages for run in page.workflow_runs if run.conclusion == "success"]
    if not green:
        return GateVerdict(True, "there is no green scheduled run yet")
    # The API promises no order.
    last = max(green, key=lambda run: run.created_at).head_sha
    if last == commit:
        return GateVerdict(False, f"the last green run tested this commit, {commit[:12]}")
    if not re.fullmatch(r"[0-9a-f]+", last):
        raise Failure("GitHub's API names no commit for the last green run.")
    return GateVerdict(True, f"the last green run tested {last[:12]}, and this is {commit[:12]}")


def _origin_repository(folder: Path) -> str:
    url = Git(folder).origin_url()
    found = re.fullmatch(r"(?:\w+://[^/]+/|[^/:]+:)([\w-]+/[\w.-]+?)(?:\.git)?/?", url)
    if not found:
        raise Failure("The remote origin names no repository.", "Set GITHUB_REPOSITORY to OWNER/NAME.")
    return found[1]


def answer(job: str, output: str, judge: Callable[[], GateVerdict]) -> None:
    """Print the verdict, and write it as the step's `output`. If there is none, the job runs."""
    try:
        verdict = judge()
    except Failure as doubt:
        warning = _inert(f"The gate of {job} cannot tell. {doubt}")
        print(f"::warning::{warning.replace('%', '%25')}" if actions.in_actions() else f"Warning: {warning}")
        verdict = GateVerdict(True, "any doubt means run")
    print(_inert(f"{'Run' if verdict.run else 'Skip'} {job}: {verdict.reason}."))
    value = "true" if verdict.run else "false"
    print(f"{output}={value}")
    actions.set_output(output, value)


def _inert(text: str) -> str:
    return without_commands(one_line(text))
