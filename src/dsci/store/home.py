"""The layout of DSCI_HOME.

`runs`, `workspaces`, `toolchains`, `downloads`, `sources`, `git` and `wheels` hold entries that stand
alone. Whoever uses an entry holds `in_use(entry)`, and may only be deleted under `unused(entry)`.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from dsci.host.facts import folder_problem, is_full, require_linux, writing_problem
from dsci.host.files import errors_naming
from dsci.model.errors import Failure
from dsci.model.record import Cause

# conda's programs have room for a prefix of 255 bytes, and a toolchain lies up to 50 below the root.
LONGEST_PATH = 200
_CHOOSE_ANOTHER = "Set DSCI_HOME to another folder."


@dataclass(frozen=True)
class Home:
    root: Path

    @classmethod
    def locate(cls) -> "Home":
        named = os.path.expanduser(os.environ.get("DSCI_HOME", ""))
        folder = named or platformdirs.user_cache_dir("dsci")
        if not named and folder.startswith("~"):
            raise Failure("HOME is not set, and this user has no home folder.", "Set DSCI_HOME to a folder.")
        return cls(Path(os.path.realpath(folder)))

    def problems(self) -> Iterator[Cause]:
        """Why no job could run with this folder."""
        path = str(self.root)
        if unfit := sorted(
            {character for character in path if character == ":" or not character.isprintable()}
        ):
            shown = " ".join(ascii(character) for character in unfit)
            yield Cause(
                f"DSCI_HOME ({path!a}) has {shown} in its path, which search paths or build tools misread.",
                _CHOOSE_ANOTHER,
            )
        if (length := len(os.fsencode(path))) > LONGEST_PATH:
            yield Cause(
                f"The path of DSCI_HOME is {length} bytes long, and toolchains allow {LONGEST_PATH}.",
                _CHOOSE_ANOTHER,
            )
        if is_full(self.root):
            yield Cause(
                f"DSCI_HOME ({path}) is on a full disk.",
                f"Free some space: `dsci clean` shows what DSCI_HOME holds. {_CHOOSE_ANOTHER}",
            )
        elif problem := folder_problem(self.root):
            yield Cause(f"DSCI_HOME ({path}) {problem}.", _CHOOSE_ANOTHER)
        else:
            yield from self._inner_problems()

    def _inner_problems(self) -> Iterator[Cause]:
        for folder in self.own_folders:
            for inner in filter(os.path.lexists, (folder, folder / ".locks")):
                if problem := writing_problem(inner):
                    mend = "If a run used sudo, chown it" if problem == "is not writable" else "Mend that"
                    yield Cause(
                        f"In DSCI_HOME, {inner} {problem}.", f"{mend}, or set DSCI_HOME to another folder."
                    )
                    return

    def check(self) -> None:
        """Before a run writes anything."""
        require_linux()
        for cause in self.problems():
            raise Failure(cause.message, cause.cure)

    @property
    def runs(self) -> Path:
        return self.root / "runs"

    @property
    def workspaces(self) -> Path:
        """A job's virtualenv, its private copy of the source, and its JIT ops."""
        return self.root / "workspaces"

    @property
    def toolchains(self) -> Path:
        return self.root / "toolchains"

    @property
    def downloads(self) -> Path:
        return self.root / "downloads"

    @property
    def sources(self) -> Path:
        """Unpacked sdists, and checkouts of single commits."""
        return self.root / "sources"

    @property
    def git(self) -> Path:
        return self.root / "git"

    @property
    def wheels(self) -> Path:
        """Built companions."""
        return self.root / "wheels"

    @property
    def bisections(self) -> Path:
        """Each bisection's repositories and trials."""
        return self.root / "bisections"

    @property
    def ccache(self) -> Path:
        return self.root / "compiler-cache"

    @property
    def uv_cache(self) -> Path:
        return self.root / "package-cache"

    @property
    def history(self) -> Path:
        """A few recent results of each job, small enough for CI to carry from runner to runner."""
        return self.root / "history"

    @property
    def maps(self) -> Path:
        """What each test of a job uses, for `--changed`."""
        return self.root / "maps"

    @property
    def data(self) -> Path:
        """Models and data sets that tests download."""
        return self.root / "test-downloads"

    @property
    def own_folders(self) -> tuple[Path, ...]:
        """All that jobs write to. The rest of `root` may be the user's, even a checkout."""
        entries = (self.runs, self.workspaces, self.toolchains, self.downloads, self.sources, self.git)
        caches = (self.wheels, self.ccache, self.uv_cache, self.history, self.maps, self.data)
        return (*entries, *caches, self.bisections, self.root / "python", self.root / ".locks")


def lock_file(entry: Path, purpose: str = "use") -> Path:
    """Lock files are never deleted: two processes could then lock different files of one name."""
    folder = entry.parent / ".locks"
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f"{entry.name}.{purpose}"


@contextmanager
def locked(entry: Path, purpose: str, *, shared: bool = False, wait: bool = True) -> Iterator[bool]:
    """Hold one of an entry's locks. Without `wait`, yields False at once if another process has it."""
    kind = (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB)
    # Over NFS, a shared lock takes a file that is open for reading, and any other one for writing.
    with lock_file(entry, purpose).open("a+") as lock:
        try:
            with errors_naming(lock.name):
                fcntl.flock(lock, kind)
        except BlockingIOError:
            is_held = False
        else:
            is_held = True
        yield is_held


def in_use(entry: Path) -> AbstractContextManager[bool]:
    """Share an entry with other jobs, and keep it from being deleted."""
    return locked(entry, "use", shared=True)


def unused(entry: Path) -> AbstractContextManager[bool]:
    """Take an entry for oneself. Yields False, at once, if someone is using it."""
    return locked(entry, "use", wait=False)


@contextmanager
def commands_running(workspace: Path) -> Iterator[int]:
    """Yields a locked file for the watchdog. A killed run's commands go on until that has ended them."""
    with lock_file(workspace, "commands").open("a") as lock:
        with errors_naming(lock.name):
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield lock.fileno()
