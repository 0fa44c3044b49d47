"""Asking git about the user's checkout, without writing to it."""

import os
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from dsci.host.git import Git
from dsci.store.mirror import folders_of, is_litter, walk
from dsci.store.source_file import AS_IT_LOOKS, SourceFile

_SUBMODULE_MODE = "160000"
_LINK_MODE = "120000"
_PROGRAM_MODE = "100755"
_TRACKED_OR_NEW = ("--cached", "--others", "--exclude-standard")
_WITH_CRLF = ("crlf", "mixed")


class _IndexEntry(NamedTuple):
    # Says whether git watches the file.
    tag: str
    mode: str
    blob: str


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
        """Those that are still there. For git, a file is gone if a link has taken the place of its folder."""
        linked = tuple(
            f"{folder}/" for folder in folders_of(self._index) if os.path.islink(f"{self.root}/{folder}")
        )
        files = []
        for name, entry in self._index.items():
            path = f"{self.root}/{name}"
            if inner := self._submodules.get(name):
                files += [f"{name}/{file}" for file in {*inner.tracked_files(()), *inner.untracked_files(())}]
            elif entry.mode == _SUBMODULE_MODE:
                files += walk(self.root, name, skip)
            elif (os.path.isfile(path) or os.path.islink(path)) and not name.startswith(linked):
                files.append(name)
        return files

    def untracked_files(self, skip: Collection[Path]) -> list[str]:
        """The new files, less ignored ones, litter, virtualenvs, worktrees and the folders in `skip`."""
        others = ["--others", "--exclude-standard"]
        virtualenvs = [
            name
            for name in self._listed(*others, "--directory")
            if os.path.exists(self.root / name / "pyvenv.cfg")
        ]
        left_out = [*virtualenvs, *(folder.relative_to(self.root) for folder in skip)]
        names = self._listed(*others, "--", ".", *(f":(exclude,literal){name}" for name in left_out))
        return [
            file
            for name in names
            if not (is_litter(name) or os.path.isfile(self.root / name / ".git"))
            for file in walk(self.root, name, skip)
        ]

    def hidden(self, prefix: str = "") -> Iterator[HiddenPath]:
        """`prefix` is this tree's place in the checkout, if it is a submodule."""
        sparse = self._settings.get("core.sparsecheckout") == "true"
        unwatched: dict[str, tuple[str, str]] = {}
        for name, (tag, mode, blob) in self._index.items():
            flag = "skip-worktree" if tag in "Ss" else "assume-unchanged" if tag.islower() else ""
            if not flag and mode != _SUBMODULE_MODE:
                continue
            path = self.root / name
            if flag and not os.path.lexists(path):
                by_sparseness = sparse and flag == "skip-worktree"
                reason = "left out by a sparse checkout" if by_sparseness else f"missing and marked {flag}"
                yield HiddenPath(prefix + name, reason)
            elif mode == _SUBMODULE_MODE:
                if name in self._submodules:
                    yield from self._submodules[name].hidden(f"{prefix}{name}/")
                elif not any(walk(self.root, name, ())):
                    yield HiddenPath(prefix + name, "an uninitialised submodule")
            elif not path.is_symlink() and path.is_file():
                unwatched[name] = (blob, flag)
            elif not (path.is_symlink() and self._link_target(blob) == os.readlink(path)):
                yield HiddenPath(prefix + name, f"edited and marked {flag}", is_edited=True)
        blobs = self._git.text("hash-object", "--", *unwatched).split() if unwatched else []
        for (name, (committed, flag)), blob in zip(unwatched.items(), blobs, strict=True):
            # hash-object converts even a file that was committed with CRLF.
            if blob != committed and self._git.text("hash-object", "--no-filters", "--", name) != committed:
                yield HiddenPath(prefix + name, f"edited and marked {flag}", is_edited=True)

    def converted_files(self) -> dict[str, SourceFile]:
        """The files that a commit of this tree would hold otherwise than they look."""
        has_links = self._settings.get("core.symlinks") != "false"
        has_modes = self._settings.get("core.filemode") != "false"
        with_crs, files = self._with_added_crs(), {}
        for name in with_crs if has_links and has_modes else self._listed(*_TRACKED_OR_NEW):
            mode = self._index[name].mode if name in self._index else ""
            is_program = None if has_modes else mode == _PROGRAM_MODE
            files[name] = SourceFile(mode == _LINK_MODE and not has_links, name in with_crs, is_program)
        for name, inner in self._submodules.items():
            files |= {f"{name}/{path}": file for path, file in inner.converted_files().items()}
        return {name: file for name, file in files.items() if file != AS_IT_LOOKS}

    def _with_added_crs(self) -> set[str]:
        converts_all = self._settings.get("core.autocrlf", "false") != "false"
        # The listing reads every file, so it is only asked for if git may convert any.
        if not (converts_all or self._has_attributes()):
            return set()
        names = set()
        for line in self._listed("--eol", *_TRACKED_OR_NEW):
            facts, _, name = line.partition("\t")
            committed, on_disk, attribute = facts.split(maxsplit=2)
            attribute = attribute.removeprefix("attr/").strip()
            is_guessed = attribute.startswith("text=auto") or (converts_all and not attribute)
            # git's guess leaves alone a file that was committed with CRLF.
            is_text = committed[2:] not in _WITH_CRLF if is_guessed else attribute.startswith("text")
            keeps_crs = attribute.endswith("eol=crlf") and self._asks_everyone_for_crlf
            if is_text and on_disk[2:] in _WITH_CRLF and not keeps_crs:
                names.add(name)
        return names

    def _has_attributes(self) -> bool:
        """The repository's own, or any of the user's that apply to scripts."""
        return any(name.endswith(".gitattributes") for name in self._index) or bool(
            self._git.text("check-attr", "--all", "--", "any.py", "any.sh")
        )

    @cached_property
    def _asks_everyone_for_crlf(self) -> bool:
        """The repository's own attributes hold in CI too, and those in the user's files do not."""
        return (
            self._git.ask("grep", "--quiet", "--untracked", "eol=crlf", "--", "*.gitattributes") is not None
        )

    @cached_property
    def _submodules(self) -> dict[str, "WorkingTree"]:
        """Those that are checked out."""
        return {
            name: WorkingTree(self.root / name, self.variables)
            for name, entry in self._index.items()
            if entry.mode == _SUBMODULE_MODE and (self.root / name / ".git").exists()
        }

    @cached_property
    def _settings(self) -> dict[str, str]:
        wanted = r"^core\.(sparsecheckout|symlinks|filemode|autocrlf)$"
        listing = self._git.ask("config", "--type=bool-or-str", "--get-regexp", wanted) or ""
        return dict(line.partition(" ")[::2] for line in listing.splitlines())

    @cached_property
    def _index(self) -> dict[str, _IndexEntry]:
        rows = (line.partition("\t") for line in sorted(self._listed("--stage", "-v")))
        return {name: _IndexEntry(*facts.split()[:3]) for facts, _, name in rows}

    def _link_target(self, blob: str) -> str:
        return os.fsdecode(self._git.output("cat-file", "blob", blob))

    def _listed(self, *arguments: str) -> set[str]:
        return {name.rstrip("/") for name in self._git.names("ls-files", "-z", *arguments)}
