"""One open issue for each job whose scheduled run is failing."""

import os
from pathlib import Path

import msgspec

from dsci.host.github_api import GitHubRepository
from dsci.model.errors import Failure
from dsci.model.job import Job
from dsci.report.locate import runs_under
from dsci.report.markdown import MOST_BYTES, render_markdown
from dsci.report.summary import summarize
from dsci.store.home import Home
from dsci.store.runs import BISECTION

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
    report = "" if result == "success" else _report(run)
    repository = GitHubRepository(os.environ.get("GITHUB_REPOSITORY", ""), _API_SECONDS)
    numbers = _open_issues(repository, marker)
    if result == "success":
        for number in numbers:
            repository.call("POST", f"/issues/{number}/comments", object, {"body": news})
            repository.call("PATCH", f"/issues/{number}", _Issue, {"state": "closed"})
        return "\n".join(f"Closed issue {number}." for number in numbers) or f"{job.name} has no open issue."
    body = (
        f"{marker}\n{news}\n\nLater failures replace this text, and a green run closes the issue.\n\n{report}"
    )
    if numbers:
        # An edit, unlike a comment, does not notify everyone again each night.
        repository.call("PATCH", f"/issues/{numbers[0]}", _Issue, {"body": body})
        return f"Updated issue {numbers[0]}."
    new = {"title": f"{job.workflow.name}: the scheduled run is failing", "body": body, "labels": [LABEL]}
    return f"Opened issue {repository.call('POST', '/issues', _Issue, new).number}."


def _open_issues(repository: GitHubRepository, marker: str) -> list[int]:
    pages = repository.pages("/issues", list[_Issue], {"state": "open", "labels": LABEL})
    issues = (issue for page in pages for issue in page if issue.pull_request is None and _is_trusted(issue))
    return sorted(issue.number for issue in issues if (issue.body or "").startswith(marker))


def _is_trusted(issue: _Issue) -> bool:
    """Anyone can type the marker and get the label from an issue template, and then rewrite the report."""
    by_workflow = issue.user is not None and issue.user.login == _WORKFLOW_LOGIN
    return by_workflow or issue.author_association in _TRUSTED_ASSOCIATIONS


def link_to_run() -> str:
    parts = [os.environ.get(f"GITHUB_{name}") for name in ("SERVER_URL", "REPOSITORY", "RUN_ID")]
    return " [See its log.]({}/{}/actions/runs/{})".format(*parts) if all(parts) else ""


def _with_bisection(report: str, folder: Path) -> str:
    files = (run / BISECTION for run in runs_under(folder))
    found = next((file.read_text(encoding="utf-8", errors="replace") for file in files if file.is_file()), "")
    if not found:
        return report
    if len(found) + len(report) > MOST_BYTES:
        return f"{found[:MOST_BYTES]}\nThe run's own report does not fit here. It is in the run's summary."
    return f"{found}\n{report}"


def _report(run: Path | None) -> str:
    if run is None or not (run.is_dir() and runs_under(run)):
        return "It left no run folder, so it probably failed before nox started."
    try:
        summary = summarize(Home.locate(), run)
    except Failure as error:
        print(error)
        return "Its run folder cannot be read."
    if summary.record.status == "passed":
        # They are another job's of the matrix, an earlier attempt's, or from before the step that failed.
        return "Its uploaded runs do not show the failure, so look in its log at the steps around nox."
    return _with_bisection(render_markdown(summary), run)
