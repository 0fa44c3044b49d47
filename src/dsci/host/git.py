"""The one way to use git."""

import os
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from dsci.model.errors import Failure

# For a checkout of deepspeed-ci's own: the user's settings must neither run programs nor change files.
AS_COMMITTED = (
    *("core.hooksPath=/dev/null", "core.fsmonitor=false"),
    *("core.autocrlf=false", "core.eol=lf", "core.symlinks=true", "core.attributesFile=/dev/null"),
)
# For a commit of deepspeed-ci's own, on a machine that may have no name for git.
OWN_AUTHOR = ("user.name=deepspeed-ci", "user.email=deepspeed-ci@example.invalid")


@dataclass(frozen=True)
class Git:
    """A repository on this machine.

    Its methods only read. Whatever writes or needs the network is a `command`, which a `Shell` runs and logs.
    """

    folder: Path
    # None for this process's own.
    variables: Mapping[str, str] | None = None
    # Each as `name=value`.
    settings: tuple[str, ...] = ()

    def command(self, *arguments: str | Path) -> list[str]:
        settings = [word for setting in self.settings for word in ("-c", setting)]
        return ["git", "-C", str(self.folder), *settings, *map(str, arguments)]

    def output(self, *arguments: str, given: bytes = b"") -> bytes:
        done = self._run(arguments, given)
        if done.returncode:
            reason = done.stderr.decode(errors="replace").strip()
            raise Failure(f"git {arguments[0]} failed in {self.folder}: {reason}")
        return done.stdout

    def text(self, *arguments: str) -> str:
        return self.output(*arguments).decode(errors="replace").removesuffix("\n")

    def names(self, *arguments: str) -> list[str]:
        """The entries of a listing that was asked for with `-z`."""
        return [os.fsdecode(name) for name in self.output(*arguments).split(b"\0") if name]

    def ask(self, *arguments: str) -> str | None:
        """None if git fails, which is how it says no."""
        done = self._run(arguments)
        return None if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")

    def find_commit(self, ref: str) -> str:
        """Empty if there is no such commit."""
        return self.ask("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}") or ""

    def commit_of(self, ref: str) -> str:
        if commit := self.find_commit(ref):
            return commit
        # If the folder is no repository, git says so here.
        self.output("rev-parse", "--git-dir")
        raise Failure(f"This repository has no commit {ref!r}.")

    def current_branch(self) -> str:
        """Empty if HEAD is detached."""
        return self.text("branch", "--show-current")

    def base_branch(self, cure: str = "Name the base with --base REF.", name: str = "master") -> str:
        """The branch that a pull request from here would go into.

        `upstream` comes first, because a fork's `origin` may be behind it or hold the very commits to judge.
        For the same reason the current branch comes last.
        """
        named = (f"upstream/{name}", f"origin/{name}", name)
        usual = (*named, "upstream/HEAD", "upstream/main", "origin/HEAD", "origin/main", "main")
        refs = self.text("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads", "refs/remotes").split()
        if not (present := [branch for branch in usual if branch in refs]):
            raise Failure(f"This repository has none of {', '.join(usual)}.", cure)
        current = self.current_branch()
        return next((branch for branch in present if branch != current), current)

    def merge_base(self, base: str, head: str = "HEAD") -> str:
        if ancestor := self.ask("merge-base", self.commit_of(base), self.commit_of(head)):
            return ancestor
        raise Failure(
            f"{base!r} and {head!r} have no common ancestor here.", "In a shallow clone, fetch more history."
        )

    def commits_between(self, one: str, other: str) -> int:
        """How many commits only one of the two has."""
        return int(self.text("rev-list", "--count", f"{one}...{other}"))

    def files_differing(self, old: str, new: str) -> list[str]:
        """Between two commits. A moved file counts under both of its names."""
        # Unlike `git diff`, this reads none of the user's diff settings and looks for no renames.
        return self.names("diff-tree", "-r", "-z", "--name-only", old, new)

    def changed_files(self, base: str, head: str = "HEAD") -> list[str]:
        """What `head` changed since it left `base`, with names that can be printed."""
        names = self.files_differing(self.merge_base(base, head), self.commit_of(head))
        return [os.fsencode(name).decode(errors="replace") for name in names]

    def ignored_among(self, names: Iterable[str]) -> set[str]:
        done = self._run(("check-ignore", "-z", "--stdin"), b"\0".join(map(os.fsencode, names)))
        return set(map(os.fsdecode, done.stdout.split(b"\0")))

    def has_uncommitted_changes(self) -> bool:
        return bool(self.output("status", "--porcelain", "--untracked-files=normal"))

    def blob_id(self, name: str, content: bytes) -> str:
        """The id that a file of this name and content would get, after the repository's filters."""
        return self.output("hash-object", "--stdin", f"--path={name}", given=content).decode().strip()

    def origin_url(self) -> str:
        """Empty if there is no such remote."""
        return self.text("config", "--default=", "remote.origin.url")

    def _run(self, arguments: tuple[str, ...], given: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        # git refuses another user's repository unless it is named. Before 2.38 it ignores -c safe.directory.
        named = ("--git-dir=.git", "--work-tree=.") if os.path.exists(self.folder / ".git") else ()
        # With optional locks, `git status` would write to the user's index.
        command = self.command("--no-optional-locks", *named, *arguments)
        try:
            # File names are bytes, which the supervisor's lines of text would garble.
            return subprocess.run(command, env=self.variables, input=given, capture_output=True, check=False)
        except OSError as error:
            raise Failure(f"Cannot run git: {error.strerror}.") from error
