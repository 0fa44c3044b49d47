"""Asking git about the user's checkout, without writing to it."""

import os
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from dsci.host.git import Git
from dsci.store.mirror import is_litter, walk

_SUBMODULE_MODE = "160000"
_LINK_MODE = "120000"


@dataclass(frozen=True)
class HiddenPath:
    """A path that is not as committed, although `git status` says nothing of it."""

    path: str
    reason: str
    is_edited: bool = False


@dataclass(frozen=True)
class WorkingTree:
    root: Path
    variables: Mapping[str, str]

    @property
    def _git(self) -> Git:
        return Git(self.root, self.variables)

    def commit(self) -> str:
        """Empty before the first commit."""
        return self._git.find_commit("HEAD")

    def has_changed_tracked_files(self) -> bool:
        return bool(self.changed_tracked_files())

    def changed_tracked_files(self) -> list[str]:
        options = ("--porcelain", "-z", "--no-renames", "--untracked-files=no", "--ignore-submodules=none")
        return [line[3:] for line in self._git.names("status", *options)]

    def ignored_files(self, patterns: Collection[str]) -> list[str]:
        return sorted(self._listed("--others", "--ignored", "--exclude-standard", "--", *patterns))

    def tracked_files(self, skip: Collection[Path]) -> list[str]:
        # A listed name may be a deleted file, or a submodule's folder.
        return [
            file
            for name in self._listed("--cached")
            for file in ([name] if os.path.isfile(f"{self.root}/{name}") else walk(self.root, name, skip))
        ]

    def untracked_files(self, skip: Collection[Path]) -> list[str]:
        """The new files, less ignored ones, litter, virtualenvs and the folders in `skip`."""
        others = ["--others", "--exclude-standard"]
        virtualenvs = [
            name
            for name in self._listed(*others, "--directory")
            if (self.root / name / "pyvenv.cfg").exists()
        ]
        left_out = [*virtualenvs, *(folder.relative_to(self.root) for folder in skip)]
        names = self._listed(*others, "--", ".", *(f":(exclude,literal){name}" for name in left_out))
        return [file for name in names if not is_litter(name) for file in walk(self.root, name, skip)]

    def hidden(self, prefix: str = "") -> Iterator[HiddenPath]:
        """`prefix` is this tree's place in the checkout, if it is a submodule."""
        sparse = self._git.ask("config", "--bool", "core.sparseCheckout") == "true"
        unwatched: dict[str, tuple[str, str]] = {}
        for line in sorted(self._listed("--stage", "-v")):
            facts, _, name = line.partition("\t")
            tag, mode, blob, _ = facts.split()
            path = self.root / name
            flag = "skip-worktree" if tag in "Ss" else "assume-unchanged" if tag.islower() else ""
            if flag and not os.path.lexists(path):
                by_sparseness = sparse and flag == "skip-worktree"
                reason = "left out by a sparse checkout" if by_sparseness else f"missing and marked {flag}"
                yield HiddenPath(prefix + name, reason)
            elif mode == _SUBMODULE_MODE:
                if (path / ".git").exists():
                    yield from WorkingTree(path, self.variables).hidden(f"{prefix}{name}/")
                elif not any(walk(self.root, name, ())):
                    yield HiddenPath(prefix + name, "an uninitialised submodule")
            elif flag and mode != _LINK_MODE and path.is_file():
                unwatched[name] = (blob, flag)
            elif flag and not (path.is_symlink() and self._link_target(blob) == os.readlink(path)):
                yield HiddenPath(prefix + name, f"edited and marked {flag}", is_edited=True)
        blobs = self._git.text("hash-object", "--", *unwatched).split() if unwatched else []
        for (name, (committed, flag)), blob in zip(unwatched.items(), blobs, strict=True):
            if blob != committed:
                yield HiddenPath(prefix + name, f"edited and marked {flag}", is_edited=True)

    def _link_target(self, blob: str) -> str:
        return os.fsdecode(self._git.output("cat-file", "blob", blob))

    def _listed(self, *arguments: str) -> set[str]:
        return {name.rstrip("/") for name in self._git.names("ls-files", "-z", *arguments)}
