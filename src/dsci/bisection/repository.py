"""A bisection's own git repository, so that the user's checkout is only ever read."""

from dataclasses import dataclass
from pathlib import Path

from dsci.engine.core.shell import Command, Shell
from dsci.host.files import remove
from dsci.host.git import AS_COMMITTED, Git
from dsci.model.errors import Failure

_SETTINGS = (*AS_COMMITTED, "gc.auto=0")
_EVERY_REF = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")


@dataclass(frozen=True)
class PrivateRepository:
    shell: Shell
    folder: Path
    # A checkout on this machine, or an address.
    origin: Path | str

    @property
    def git(self) -> Git:
        return Git(self.folder, self.shell.variables, _SETTINGS)

    def open(self) -> "PrivateRepository":
        """Only one process has the folder, so any lock in it is from one that was killed."""
        own = self.folder / ".git"
        for lock in own.glob("*.lock"):
            remove(lock)
        if self.git.ask("ls-files") is None:
            # It is damaged, and holds nothing that its origin lacks.
            remove(self.folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self._change("init", "--quiet", "--template=", "--initial-branch=dsci-trial")
        url = self._borrow_objects(self.origin) if isinstance(self.origin, Path) else self.origin
        if url:
            # Files are fetched when a commit is checked out, and only if they are not here.
            self._change("config", "remote.origin.url", url)
            self._change("config", "remote.origin.promisor", "true")
            self._change("config", "remote.origin.partialclonefilter", "blob:none")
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
        fetch = self.git.command("fetch", "--quiet", "origin", ref)
        if self._has_remote and len(ref) == 40 and self.shell.ask(fetch) is not None:
            return ref
        raise Failure(f"{self.origin} has no commit {ref!r}.", "Name the ends with --good and --bad.")

    def line(self, good: str, bad: str) -> list[str]:
        """The first parents of `bad`, oldest first, back to `good` or to the commit that both come from."""
        if (self.folder / ".git" / "shallow").exists() and not self.is_ancestor(good, bad):
            self._fetch("--unshallow", bad if self._find(bad) else "HEAD")
        if not (commits := self.git.text("rev-list", "--first-parent", "--reverse", bad, f"^{good}").split()):
            # A pin was moved back.
            return self.line(bad, good)[::-1]
        if not (parents := self.parents(commits[0])):
            raise Failure(f"{good[:12]} and {bad[:12]} have no commit in common in {self.origin}.")
        return [parents[0], *commits]

    def parents(self, commit: str) -> list[str]:
        return self.git.text("rev-parse", f"{commit}^@").split()

    def subject_and_author(self, commit: str) -> tuple[str, str]:
        text = self.git.text("log", "-1", "--no-show-signature", "--format=%an%n%s", commit)
        author, _, subject = text.partition("\n")
        return subject, author

    def check_out(self, commit: str, keep_head: bool = False) -> Path:
        """With `keep_head`, the commit's files stand as edits of whichever commit was checked out last."""
        if keep_head and self.git.find_commit("HEAD"):
            self._change("read-tree", "--reset", "-u", commit)
        else:
            self._change("checkout", "--quiet", "--force", "--detach", commit)
        # A checkout that was killed may have left files of another commit.
        self._change("clean", "--quiet", "-ffdx")
        return self.folder

    def _borrow_objects(self, checkout: Path) -> str:
        """Gives the address that has what a shallow or partial checkout lacks, if it is one."""
        git = Git(checkout, self.shell.variables)
        if not (common := git.ask("rev-parse", "--git-common-dir")):
            raise Failure(f"{checkout} is not a git checkout, so it has no commits to search.")
        theirs, own = checkout / common, self.folder / ".git"
        (own / "objects" / "info" / "alternates").write_text(f"{theirs / 'objects'}\n")
        is_shallow = (theirs / "shallow").exists()
        if is_shallow and not (own / "FETCH_HEAD").exists():
            (own / "shallow").write_bytes((theirs / "shallow").read_bytes())
        if is_shallow or git.ask("config", "remote.origin.promisor"):
            return git.origin_url()
        return ""

    @property
    def _has_remote(self) -> bool:
        return bool(self.git.origin_url())

    def _find(self, ref: str, fetched: bool = False) -> str:
        if fetched:
            git = self.git
        elif isinstance(self.origin, Path):
            git = Git(self.origin, self.shell.variables)
        else:
            # A branch may have moved since the last fetch, and asking for a missing commit would fetch it.
            return ""
        return git.find_commit(ref) or git.find_commit(f"v{ref}")

    def is_ancestor(self, older: str, newer: str) -> bool:
        return self.git.ask("merge-base", "--is-ancestor", older, newer) is not None

    def _fetch(self, *arguments: str) -> None:
        if not self._has_remote:
            raise Failure(f"{self.origin} is a shallow clone without an origin.", "Fetch its history.")
        self.shell.with_retries(lambda: self._change("fetch", "--quiet", "--no-tags", "origin", *arguments))

    def _change(self, *arguments: str) -> None:
        what = f"git {arguments[0]}, in a copy of {self.origin},"
        self.shell.execute(what, Command(self.git.command(*arguments)), live=False)
