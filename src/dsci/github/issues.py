"""One open issue for each job whose scheduled run is failing."""

import os
from pathlib import Path

import msgspec

from dsci.github.issue_text import failure_text
from dsci.host.github_api import GitHubRepository
from dsci.model.errors import Failure
from dsci.model.job import Job

LABEL = "ci-failure"
# GitHub also says "cancelled" of a job that ran out of time.
_ENDINGS = {"success": "passed", "failure": "failed", "cancelled": "was cancelled or timed out"}
_API_SECONDS = 120
# The author of an issue that was opened with a workflow's own token.
_WORKFLOW_LOGIN = "github-actions[bot]"
# With a personal token, the author is that person.
_TRUSTED_ASSOCIATIONS = ("OWNER", "MEMBER", "COLLABORATOR")


class _User(msgspec.Struct):
    login: str


class _Issue(msgspec.Struct):
    number: int
    body: str | None = None
    pull_request: object = None
    user: _User | None = None
    author_association: str = "NONE"


def track_result(job: Job, result: str, run: Path | None) -> str:
    """Open, update or close the job's issue, and say which."""
    if result == "skipped":
        return f"{job.name} was skipped, so no issue changes."
    if result not in _ENDINGS:
        raise Failure(f"{result!r} is not a job's result.", f"Use one of: {', '.join(_ENDINGS)}, skipped.")
    marker = f"<!-- deepspeed-ci: {job.name} -->"
    news = f"The scheduled run of `{job.name}` {_ENDINGS[result]}.{link_to_run()}"
    repository = GitHubRepository(os.environ.get("GITHUB_REPOSITORY", ""), _API_SECONDS)
    issues = _open_issues(repository, marker)
    if result == "success":
        for issue in issues:
            repository.call("POST", f"/issues/{issue.number}/comments", object, {"body": news})
            repository.call("PATCH", f"/issues/{issue.number}", _Issue, {"state": "closed"})
        closed = (f"Closed issue {issue.number}." for issue in issues)
        return "\n".join(closed) or f"{job.name} has no open issue."
    earlier_text = (issues[0].body or "") if issues else ""
    body = f"{marker}\n{news}\n\n{failure_text(result, run, earlier_text)}"
    if issues:
        # An edit, unlike a comment, does not notify everyone again each night.
        repository.call("PATCH", f"/issues/{issues[0].number}", _Issue, {"body": body})
        return f"Updated issue {issues[0].number}."
    new = {"title": f"{job.workflow.name}: the scheduled run is failing", "body": body, "labels": [LABEL]}
    return f"Opened issue {repository.call('POST', '/issues', _Issue, new).number}."


def _open_issues(repository: GitHubRepository, marker: str) -> list[_Issue]:
    pages = repository.pages("/issues", list[_Issue], {"state": "open", "labels": LABEL})
    issues = (issue for page in pages for issue in page if issue.pull_request is None and _is_trusted(issue))
    marked = (issue for issue in issues if (issue.body or "").startswith(marker))
    return sorted(marked, key=lambda issue: issue.number)


def _is_trusted(issue: _Issue) -> bool:
    """Anyone can type the marker and get the label from an issue template, and then rewrite the report."""
    by_workflow = issue.user is not None and issue.user.login == _WORKFLOW_LOGIN
    return by_workflow or issue.author_association in _TRUSTED_ASSOCIATIONS


def link_to_run() -> str:
    parts = [os.environ.get(f"GITHUB_{name}") for name in ("SERVER_URL", "REPOSITORY", "RUN_ID")]
    return " [See its log.]({}/{}/actions/runs/{})".format(*parts) if all(parts) else ""
