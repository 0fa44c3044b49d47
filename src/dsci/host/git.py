"""Read-only questions to a git repository."""

import subprocess
from pathlib import Path

from dsci.model.errors import Failure

_USUAL_BASES = ("origin/HEAD", "origin/master", "origin/main", "master", "main")


def git_bytes(folder: Path, *arguments: str, given: bytes = b"") -> bytes:
    # Without optional locks, `git status` leaves the user's index file alone.
    command = ["git", "--no-optional-locks", "-c", f"safe.directory={folder}", *arguments]
    try:
        done = subprocess.run(command, cwd=folder, input=given, capture_output=True)
    except OSError as error:
        raise Failure(f"Cannot run git: {error.strerror}.") from error
    if done.returncode:
        raise Failure(f"git {arguments[0]} failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def ask_git(folder: Path, *arguments: str) -> str:
    return git_bytes(folder, *arguments).decode(errors="replace").removesuffix("\n")


def commit_of(folder: Path, ref: str) -> str:
    ask_git(folder, "rev-parse", "--git-dir")
    try:
        return ask_git(folder, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
    except Failure as error:
        raise Failure(f"This repository has no commit {ref!r}.") from error


def default_base(folder: Path, option: str = "--base") -> str:
    refs = ask_git(
        folder, "for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads", "refs/remotes"
    ).split()
    for name in _USUAL_BASES:
        if name in refs:
            return name
    raise Failure(
        f"This repository has none of {', '.join(_USUAL_BASES)}.", f"Name the base with {option} REF."
    )


def merge_base(folder: Path, base: str, head: str = "HEAD") -> str:
    ends = commit_of(folder, base), commit_of(folder, head)
    try:
        return ask_git(folder, "merge-base", *ends)
    except Failure as error:
        raise Failure(
            f"{base!r} and {head!r} have no common ancestor here.", "In a shallow clone, fetch more history."
        ) from error


def changed_files(folder: Path, base: str, head: str = "HEAD") -> list[str]:
    """What `head` changed since it left `base`. A moved file counts under both of its names."""
    ends = merge_base(folder, base, head), commit_of(folder, head)
    # Unlike `git diff`, this reads none of the user's diff settings and looks for no renames.
    return ask_git(folder, "diff-tree", "-r", "-z", "--name-only", *ends).split("\0")[:-1]


def has_uncommitted_changes(folder: Path) -> bool:
    return bool(ask_git(folder, "status", "--porcelain"))
