"""Headers of the project that have a namesake on the include path.

ccache remembers which headers a compilation read. It cannot notice a new header that would now be found
before one of those, so such headers go into the key.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from dsci.engine.build.unit import Unit

_CLIMBING_INCLUDE = re.compile(rb'#\s*include\s*"(\.\./[^"]*)"')


def is_in_project(folder: str) -> bool:
    return not folder.startswith(("/", ".."))


def shadowing_headers(unit: Unit, system_includes: Sequence[str]) -> list[tuple[str, str]]:
    """Pairs of a project file and another searched folder that has a file of its name."""
    searched = _searched_folders(unit)
    pairs = set()
    for folder in filter(is_in_project, searched):
        others = [other for other in (*searched, *system_includes) if other != folder]
        for file in (unit.folder / folder).rglob("*"):
            if not _is_native(file):
                continue
            name = file.relative_to(unit.folder / folder)
            # A header in a subfolder finds its neighbours by their bare names.
            for spelling in {name, Path(name.name)}:
                for other in others:
                    namesake = unit.folder / other / spelling
                    if namesake != file and namesake.is_file():
                        pairs.add((str(folder / name), other))
    return sorted(pairs)


def _searched_folders(unit: Unit) -> list[str]:
    """A header that is reached through `../` has its own folder searched first for what it includes."""
    searched = list(
        dict.fromkeys(map(os.path.normpath, (os.path.dirname(unit.source), *unit.include_folders)))
    )
    for folder in searched:
        for file in (unit.folder / folder).rglob("*.[ch]*") if is_in_project(folder) else ():
            for path in _CLIMBING_INCLUDE.findall(file.read_bytes() if _is_native(file) else b""):
                reached = os.path.relpath((file.parent / os.fsdecode(path)).parent, unit.folder)
                if reached not in searched and reached != "." and is_in_project(reached):
                    searched.append(reached)
    return searched


def _is_native(file: Path) -> bool:
    return file.suffix not in (".py", ".pyc", ".so") and file.is_file()
