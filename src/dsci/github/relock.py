"""The one pull request that the weekly relock keeps open."""

import os
from collections.abc import Sequence
from pathlib import Path

import msgspec

from dsci.github.issues import link_to_run
from dsci.host.git import Git
from dsci.host.github_api import GitHubRepository
from dsci.maintenance.locking import own_file
from dsci.model.errors import Failure
from dsci.model.job import Job
from dsci.project.pins import Pins
from dsci.project.requirement_files import describe_moves, locked_versions

BRANCH = "dsci/relock"
_TITLE = "Refresh the pins of the CI jobs"
_BOT = {"name": "github-actions[bot]", "email": "41898282+github-actions[bot]@users.noreply.github.com"}
_ENDINGS = {
    "success": "pass",
    "failure": "**fail**",
    "cancelled": "**did not finish**",
    "skipped": "did not run",
}
_API_SECONDS = 300
# GitHub refuses a body of more than 65,536 characters.
_MOST_CHARACTERS = 60_000


class _Object(msgspec.Struct):
    sha: str


class _NewCommit(_Object):
    tree: _Object


class _Ref(msgspec.Struct):
    ref: str


class _PullRequest(msgspec.Struct):
    number: int


def locked_jobs(jobs: Sequence[Job]) -> list[Job]:
    return [job for job in jobs if any(stack.name == "current" and not stack.as_of for stack in job.stacks)]


def tried_jobs(jobs: Sequence[Job]) -> list[Job]:
    """Those that a hosted runner can run, and that need no pull request or tag to check."""
    return [
        job for job in locked_jobs(jobs) if job.needs.accelerator == "cpu" and job.workflow.triggers.schedule
    ]


def propose_locks(root: Path, pins: Pins, locks: Path, result: str) -> str:
    """Put the locks that differ on the branch, and open or update its pull request."""
    if result not in _ENDINGS:
        raise Failure(f"{result!r} is not a job's result.", f"Use one of: {', '.join(_ENDINGS)}.")
    if not locks.is_dir():
        raise Failure(f"{locks} is not a folder.", "Name the folder that holds the new locks.")
    files, moves = {}, {}
    # Resolving runs other people's build scripts, so of what that job left, only known locks are taken.
    for old in pins.glob("stacks/*.txt"):
        new = locks / old.name
        if new.is_file() and not new.is_symlink() and new.read_bytes() != old.read_bytes():
            moves[old.stem] = describe_moves(locked_versions(old), locked_versions(new))
            files[own_file(pins, f"stacks/{old.name}").relative_to(root).as_posix()] = new.read_text("utf-8")
    if not files:
        return "No lock differs, so there is nothing to propose."
    name = os.environ.get("GITHUB_REPOSITORY", "")
    repository = GitHubRepository(name, _API_SECONDS)
    _push(repository, Git(root).commit_of("HEAD"), files)
    text = {"title": _TITLE, "body": _describe(moves, result)}
    query = {"state": "open", "head": f"{name.partition('/')[0]}:{BRANCH}"}
    if found := next(repository.pages("/pulls", list[_PullRequest], query)):
        repository.call("PATCH", f"/pulls/{found[0].number}", _PullRequest, text)
        return f"Updated pull request {found[0].number}."
    branches = {"head": BRANCH, "base": os.environ.get("GITHUB_REF_NAME", "")}
    return f"Opened pull request {repository.call('POST', '/pulls', _PullRequest, text | branches).number}."


def _push(repository: GitHubRepository, parent: str, files: dict[str, str]) -> None:
    """Through the API, so that no checkout holds a token."""
    base = repository.call("GET", f"/git/commits/{parent}", _NewCommit).tree.sha
    entries = [
        {"path": path, "mode": "100644", "type": "blob", "content": text} for path, text in files.items()
    ]
    tree = repository.call("POST", "/git/trees", _Object, {"base_tree": base, "tree": entries}).sha
    message = f"{_TITLE}\n\nSigned-off-by: {_BOT['name']} <{_BOT['email']}>\n"
    content = {"message": message, "tree": tree, "parents": [parent], "author": _BOT}
    commit = repository.call("POST", "/git/commits", _Object, content).sha
    ref = f"refs/heads/{BRANCH}"
    if _Ref(ref) in repository.call("GET", f"/git/matching-refs/heads/{BRANCH}", list[_Ref]):
        repository.call("PATCH", f"/git/{ref}", _Ref, {"sha": commit, "force": True})
    else:
        repository.call("POST", "/git/refs", _Ref, {"ref": ref, "sha": commit})


def _describe(moves: dict[str, list[str]], result: str) -> str:
    locks_of: dict[str, list[str]] = {}
    for lock, lines in moves.items():
        for line in lines or ["only hashes and markers"]:
            locks_of.setdefault(line, []).append(lock)
    rows = "".join(f"| `{line}` | {', '.join(locks)} |\n" for line, locks in sorted(locks_of.items()))
    if len(rows) > _MOST_CHARACTERS:
        rows = rows[: rows.rindex("\n", 0, _MOST_CHARACTERS)] + "\n\nThe diff has the rest.\n"
    return (
        f"The CPU jobs {_ENDINGS[result]} with these pins.{link_to_run()}\n\n"
        "A workflow made this pull request, so its checks wait until someone with write access selects "
        "**Approve workflows to run** in the merge box. "
        "The next relock replaces this branch, so merge it or change it elsewhere.\n\n"
        f"| Move | Locks |\n|---|---|\n{rows}"
    )
