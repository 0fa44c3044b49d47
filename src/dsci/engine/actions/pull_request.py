"""What only GitHub knows about a pull request's commits."""

from typing import TYPE_CHECKING, TypeVar

import msgspec

from dsci.engine.core.log import Log
from dsci.host.actions import PullRequest
from dsci.model.errors import Failure
from dsci.model.sign_off import Commit, Person

if TYPE_CHECKING:
    from dsci.host.github_api import GitHubRepository

Reply = TypeVar("Reply")

_DCO_APP = 1861
_API_SECONDS = 120


class _Account(msgspec.Struct):
    id: int = 0
    type: str = ""


class _Content(msgspec.Struct):
    author: Person
    committer: Person
    message: str


class _Commit(msgspec.Struct):
    sha: str
    commit: _Content
    parents: list[object]
    author: _Account | None = None


class _Comparison(msgspec.Struct):
    commits: list[_Commit]


class _CheckRun(msgspec.Struct):
    name: str
    conclusion: str | None = None
    app: _Account | None = None


class _CheckRuns(msgspec.Struct):
    check_runs: list[_CheckRun]


def _plain(item: _Commit) -> Commit:
    content = item.commit
    return Commit(item.sha, content.author, content.committer, content.message, len(item.parents) > 1)


class GitHub:
    def __init__(self, repository: str, log: Log) -> None:
        self._name, self._log = repository, log

    def pull_request(self, number: int) -> tuple[str, list[Commit]]:
        """Its head, and its commits. The pull request's own list of them would end after 250."""
        repository = _repository(self._name)
        request = repository.call("GET", f"/pulls/{number}", PullRequest)
        pages = repository.pages(f"/compare/{request.base.sha}...{request.head.sha}", _Comparison, {})
        commits = [_plain(item) for page in pages for item in page.commits]
        if not commits:
            raise Failure(f"Pull request {number} has no commit.")
        return request.head.sha, commits

    def dco_app_accepts(self, head: str) -> bool:
        """The app's check is where a maintainer can approve a pull request by hand."""
        found = self._ask(f"/commits/{head}/check-runs?check_name=DCO&filter=latest", _CheckRuns)
        runs = [run for run in found.check_runs if run.app and run.app.id == _DCO_APP] if found else []
        if accepts := any((run.name, run.conclusion) == ("DCO", "success") for run in runs):
            self._log.note(f"The DCO app has accepted {head[:12]}, and so all commits of the pull request.")
        return accepts

    def is_by_bot(self, commit: Commit) -> bool:
        """Anyone can put [bot] into a name."""
        found = self._ask(f"/commits/{commit.sha}", _Commit) if commit.claims_a_bot else None
        return bool(found and found.author and found.author.type == "Bot")

    def _ask(self, path: str, shape: type[Reply]) -> Reply | None:
        try:
            return _repository(self._name).call("GET", path, shape)
        except Failure as doubt:
            self._log.note(
                f"An exemption could not be looked up, so it does not count. {doubt.cause.message}"
            )
            return None


def _repository(name: str) -> "GitHubRepository":
    # Imported late: requests takes a tenth of a second, and few jobs need it.
    from dsci.host.github_api import GitHubRepository

    return GitHubRepository(name, _API_SECONDS)
