"""A bisection's own git repository, so that the user's checkout is only ever read."""

from dataclasses import dataclass
from pathlib import Path

from dsci.engine.core.shell import Command, Shell
from dsci.host.files import remove
from dsci.model.errors import Failure

# The user's settings must neither run programs nor change files.
_SETTINGS = ("core.hooksPath=/dev/null", "core.autocrlf=false", "core.fsmonitor=false", "gc.auto=0")
_EVERY_REF = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")


@dataclass(frozen=True)
class Repository:
    shell: Shell
    folder: Path
    # A checkout on this machine, or an address.
    origin: Path | str

    def open(self) -> "Repository":
        """Only one process has the folder, so any lock in it is from one that was killed."""
        own = self.folder / ".git"
        for lock in own.glob("*.lock"):
            remove(lock)
        self.folder.mkdir(parents=True, exist_ok=True)
        self._git("init", "--quiet", "--template=", "--initial-branch=dsci-trial")
        url = self._borrow_objects(self.origin) if isinstance(self.origin, Path) else self.origin
        if url:
            # Files are fetched when a commit is checked out, and only if they are not here.
            self._git("config", "remote.origin.url", url)
            self._git("config", "remote.origin.promisor", "true")
            self._git("config", "remote.origin.partialclonefilter", "blob:none")
        return self

    def commit_of(self, ref: str) -> str:
        """A release's number means its tag."""
        if commit := self._find(ref):
            return commit
        if self._has_remote:
            self._fetch(*_EVERY_REF)
        if commit := self._find(ref, fetched=True):
            return commit
        # A pull request's commit is on no branch.
        if self._has_remote and len(ref) == 40 and self._ask("fetch", "--quiet", "origin", ref) is not None:
            return ref
        raise Failure(f"{self.origin} has no commit {ref!r}.", "Name the ends with --good and --bad.")

    def line(self, good: str, bad: str) -> list[str]:
        """The first parents of `bad`, oldest first, back to `good` or to the commit that both come from."""
        if (self.folder / ".git" / "shallow").exists() and not self.is_ancestor(good, bad):
            self._fetch("--unshallow", bad if self._find(bad) else "HEAD")
        listing = self.folder / ".git" / "dsci-line"
        # Through a file, because a command's output is only kept in part.
        self._git(
            "log",
            "--first-parent",
            "--format=%H",
            "--no-show-signature",
            f"--output={listing}",
            bad,
            f"^{good}",
        )
        if not (commits := listing.read_text().split()[::-1]):
            # A pin was moved back.
            return self.line(bad, good)[::-1]
        if not (parents := self.parents(commits[0])):
            raise Failure(f"{good[:12]} and {bad[:12]} have no commit in common in {self.origin}.")
        return [parents[0], *commits]

    def parents(self, commit: str) -> list[str]:
        return self._git("rev-parse", f"{commit}^@").split()

    def subject_and_author(self, commit: str) -> tuple[str, str]:
        text = self._git("log", "-1", "--no-show-signature", "--format=%an%n%s", commit)
        author, _, subject = text.partition("\n")
        return subject, author

    def origin_is_edited(self) -> bool:
        return bool(self._ask_checkout("status", "--porcelain", "--untracked-files=no"))

    def check_out(self, commit: str, keep_head: bool = False) -> Path:
        """With `keep_head`, the commit's files stand as edits of whichever commit was checked out last."""
        if keep_head and self._ask("rev-parse", "--verify", "--quiet", "HEAD"):
            self._git("read-tree", "--reset", "-u", commit)
        else:
            self._git("checkout", "--quiet", "--force", "--detach", commit)
        # A checkout that was killed may have left files of another commit.
        self._git("clean", "--quiet", "-ffdx")
        return self.folder

    def _borrow_objects(self, checkout: Path) -> str:
        """Gives the address that has what a shallow or partial checkout lacks, if it is one."""
        if not (common := self._ask_checkout("rev-parse", "--git-common-dir")):
            raise Failure(f"{checkout} is not a git checkout, so it has no commits to search.")
        theirs, own = checkout / common, self.folder / ".git"
        (own / "objects" / "info" / "alternates").write_text(f"{theirs / 'objects'}\n")
        is_shallow = (theirs / "shallow").exists()
        if is_shallow and not (own / "FETCH_HEAD").exists():
            (own / "shallow").write_bytes((theirs / "shallow").read_bytes())
        if is_shallow or self._ask_checkout("config", "remote.origin.promisor"):
            return self._ask_checkout("config", "remote.origin.url") or ""
        return ""

    @property
    def _has_remote(self) -> bool:
        return bool(self._ask("config", "remote.origin.url"))

    def _find(self, ref: str, fetched: bool = False) -> str:
        is_local = isinstance(self.origin, Path) and not fetched
        if not (is_local or fetched):
            # A branch may have moved since the last fetch, and asking for a missing commit would fetch it.
            return ""
        ask = self._ask_checkout if is_local else self._ask
        for name in (ref, f"v{ref}"):
            if commit := ask("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}"):
                return commit.split()[-1]
        return ""

    def is_ancestor(self, older: str, newer: str) -> bool:
        return self._ask("merge-base", "--is-ancestor", older, newer) is not None

    def _fetch(self, *arguments: str) -> None:
        if not self._has_remote:
            raise Failure(f"{self.origin} is a shallow clone without an origin.", "Fetch its history.")
        self.shell.with_retries(lambda: self._git("fetch", "--quiet", "--no-tags", "origin", *arguments))

    def _command(self, *arguments: str) -> list[str]:
        settings = [word for setting in _SETTINGS for word in ("-c", setting)]
        return ["git", "-C", str(self.folder), *settings, *arguments]

    def _git(self, *arguments: str) -> str:
        what = f"git {arguments[0]}, in a copy of {self.origin},"
        return self.shell.execute(what, Command(self._command(*arguments)), live=False)

    def _ask(self, *arguments: str) -> str | None:
        return self.shell.ask(self._command(*arguments))

    def _ask_checkout(self, *arguments: str) -> str | None:
        reading = ("--no-optional-locks", "-c", f"safe.directory={self.origin}")
        return self.shell.ask(["git", "-C", self.origin, *reading, *arguments])
