"""Headers that a compilation did not read, but that could change it.

ccache remembers which headers a compilation read. It cannot notice a new header that would now be found
before one of those, or one that `__has_include` would now find, so such headers go into the key.
"""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from dsci.engine.prepare.compiling.unit import Unit

_SOURCE_SUFFIX = re.compile(r"\.([ch].*|in[cl]|tr)")
_CLIMBING_INCLUDE = re.compile(rb'#\s*include\s*"(\.\./[^"]*)"')
_PROBE = re.compile(rb'__has_include\s*\(\s*[<"]([^>"\n]+)')


def is_in_project(folder: str) -> bool:
    return not folder.startswith(("/", ".."))


def shadowing_headers(unit: Unit, system_includes: Sequence[str]) -> list[tuple[str, str]]:
    return HeaderSearch(unit, system_includes).namesakes()


class HeaderSearch:
    """The folders in which a compilation may look for headers, and what the project's files probe for."""

    def __init__(self, unit: Unit, system_includes: Sequence[str]) -> None:
        self._root = unit.folder
        self._system = system_includes
        given = (os.path.dirname(unit.source), *unit.include_folders)
        self._folders = list(dict.fromkeys(map(os.path.normpath, given)))
        # Each name, with the folder of the file that asks about it.
        self._probes: set[tuple[str, str]] = set()
        # Reading adds to the list.
        for folder in self._folders:
            for file in self._files(folder):
                if _SOURCE_SUFFIX.fullmatch(file.suffix):
                    self._read(file)

    def namesakes(self) -> list[tuple[str, str]]:
        """Pairs of a project file and a searched folder that has another file of its name."""
        pairs = set()
        for folder in self._folders:
            for file in self._files(folder):
                name = file.relative_to(self._root / folder)
                # A header in a subfolder finds this file by the rest of its path.
                for spelling in (Path(*name.parts[depth:]) for depth in range(len(name.parts))):
                    for other in (*self._folders, *self._system):
                        namesake = self._root / other / spelling
                        if namesake != file and namesake.is_file():
                            pairs.add((str(folder / name), other))
        return sorted(pairs)

    def probed(self) -> list[tuple[str, str]]:
        """Pairs of a name in a `__has_include` and a searched folder that has it."""
        return sorted(
            (name, folder)
            for name, beside in self._probes
            for folder in (beside, *self._folders, *self._system)
            if (self._root / folder / name).is_file()
        )

    def _read(self, file: Path) -> None:
        text, beside = file.read_bytes(), os.path.relpath(file.parent, self._root)
        self._probes |= {(os.fsdecode(name), beside) for name in _PROBE.findall(text)}
        # A header that is reached through `../` has its own folder searched first for what it includes.
        for path in _CLIMBING_INCLUDE.findall(text):
            reached = os.path.relpath((file.parent / os.fsdecode(path)).parent, self._root)
            if reached not in self._folders and is_in_project(reached):
                self._folders.append(reached)

    def _files(self, folder: str) -> Iterator[Path]:
        for file in (self._root / folder).rglob("*") if is_in_project(folder) else ():
            if file.suffix not in (".py", ".pyc", ".so") and file.is_file():
                yield file
