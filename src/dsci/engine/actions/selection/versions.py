"""The files of a repository at a commit, or as they are in its working tree."""

import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Protocol

from dsci.engine.prepare.sources.working_tree import WorkingTree
from dsci.host.git import Git
from dsci.store.home import Home
from dsci.store.source_file import AS_IT_LOOKS, SourceFile

# git's modes.
LINK, _PROGRAM, _FILE = "120000", "100755", "100644"


class Version(Protocol):
    def differs_from(self, commit: str) -> set[str]:
        """The paths that may be otherwise at that commit."""

    def read(self, paths: Collection[str]) -> dict[str, bytes]:
        """The content of those that exist."""

    def mode(self, path: str) -> str:
        """Empty if there is no such file."""


@dataclass(frozen=True)
class CommitFiles:
    repository: Path
    id: str

    def differs_from(self, commit: str) -> set[str]:
        return set(Git(self.repository).files_differing(commit, self.id))

    def read(self, paths: Collection[str]) -> dict[str, bytes]:
        present = [path for path in paths if path in self.blobs]
        asked = "".join(f"{self.blobs[path][1]}\n" for path in present).encode()
        answer = Git(self.repository).output("cat-file", "--batch", given=asked)
        contents, position = {}, 0
        for path in present:
            start = answer.index(b"\n", position) + 1
            size = answer[position:start].split()[-1]
            # A partial clone may lack the file, which then counts as new.
            position = start + int(size) + 1 if size.isdigit() else start
            if size.isdigit():
                contents[path] = answer[start : position - 1]
        return contents

    def ending_in(self, suffixes: tuple[str, ...]) -> dict[str, bytes]:
        return self.read([path for path in self.blobs if path.endswith(suffixes)])

    def mode(self, path: str) -> str:
        return self.blobs.get(path, ("",))[0]

    def has_folder(self, folder: PurePosixPath) -> bool:
        return not folder.parts or any(path.startswith(f"{folder}/") for path in self.blobs)

    @cached_property
    def blobs(self) -> dict[str, tuple[str, str]]:
        """Each file's mode and id."""
        listing = Git(self.repository).names("ls-tree", "-r", "-z", "--full-tree", self.id)
        rows = (row.partition("\t") for row in sorted(listing))
        return {path: (facts[:6], facts.split()[2]) for facts, _, path in rows if facts.split()[1] == "blob"}


@dataclass(frozen=True)
class WorkingFiles:
    """The files that a job would copy, uncommitted and untracked ones included."""

    root: Path
    home: Home

    @cached_property
    def uncommitted(self) -> set[str]:
        tree = self._tree
        state = [folder for folder in self.home.own_folders if self.root in folder.parents]
        return {
            *tree.changed_tracked_files(),
            *tree.untracked_files(state),
            *(hidden.path for hidden in tree.hidden() if hidden.is_edited),
        }

    def differs_from(self, commit: str) -> set[str]:
        return CommitFiles(self.root, "HEAD").differs_from(commit) | self.uncommitted

    def read(self, paths: Iterable[str]) -> dict[str, bytes]:
        contents = {}
        for path in paths:
            file, place = self._converted.get(path, AS_IT_LOOKS), self.root / path
            if link := file.link_target(place):
                contents[path] = os.fsencode(link)
            elif place.is_file():
                contents[path] = file.content(place)
        return contents

    def mode(self, path: str) -> str:
        file, place = self._converted.get(path, AS_IT_LOOKS), self.root / path
        if file.link_target(place):
            return LINK
        return "" if not place.is_file() else _PROGRAM if file.mode(place) & 0o100 else _FILE

    @cached_property
    def _tree(self) -> WorkingTree:
        return WorkingTree(self.root, os.environ)

    @cached_property
    def _converted(self) -> dict[str, SourceFile]:
        return self._tree.converted_files()
