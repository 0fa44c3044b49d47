"""Headers of the project that have a namesake on the include path.

ccache remembers which headers a compilation read. It cannot notice a new header that would now be found
before one of those, so such headers go into the key.
"""

import os
from collections.abc import Sequence
from pathlib import Path

from dsci.engine.build.unit import Unit


def is_in_project(folder: str) -> bool:
    return not folder.startswith(("/", ".."))


def shadowing_headers(unit: Unit, system_includes: Sequence[str]) -> list[tuple[str, str]]:
    """Pairs of a project file and another searched folder that has a file of its name."""
    searched = list(
        dict.fromkeys(map(os.path.normpath, (os.path.dirname(unit.source), *unit.include_folders)))
    )
    pairs = set()
    for folder in filter(is_in_project, searched):
        others = [other for other in (*searched, *system_includes) if other != folder]
        for file in (unit.folder / folder).rglob("*"):
            if file.suffix in (".py", ".pyc", ".so") or not file.is_file():
                continue
            name = file.relative_to(unit.folder / folder)
            # A header in a subfolder finds its neighbours by their bare names.
            for spelling in {name, Path(name.name)}:
                for other in others:
                    namesake = unit.folder / other / spelling
                    if namesake != file and namesake.is_file():
                        pairs.add((str(folder / name), other))
    return sorted(pairs)
