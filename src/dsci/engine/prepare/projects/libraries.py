"""DeepSpeed's precompiled ops. The last ones serve while all that went into them is unchanged."""

import os
from dataclasses import dataclass
from pathlib import Path

import msgspec

from dsci.engine.prepare.prepared import Prepared
from dsci.engine.prepare.projects.recipe import Recipe, build_libraries, units_of
from dsci.engine.prepare.projects.wheel import Libraries, pack_libraries
from dsci.host.files import digest, file_sha256, remove
from dsci.host.json_files import read_json
from dsci.model.job import DEEPSPEED
from dsci.model.record import Compilation
from dsci.store.entries import ensure_entry, is_whole


@dataclass(frozen=True)
class _Build:
    libraries: Libraries
    key: str
    # Each source and header that a compiler read, the system's too, with its checksum.
    files: dict[str, str]


def obtain_libraries(prepared: Prepared, recipe: Recipe) -> Libraries:
    shell, compilers, root = prepared.shell, prepared.compilers, prepared.trees[DEEPSPEED].root
    entry = prepared.plan.workspace.wheels(DEEPSPEED) / "libraries"
    units = units_of(prepared, DEEPSPEED, recipe)
    # The compiler cache's own key, and what linking adds to it.
    key = digest(
        [(compilers.command(unit), compilers.variables(unit)) for unit in units],
        (recipe.extensions, prepared.virtualenv.key, shell.variables.get("LIBRARY_PATH")),
    )
    # A shared cache gets the objects that it lacks only if they are looked up.
    if is_whole(entry) and not shell.variables.get("CCACHE_REMOTE_STORAGE"):
        earlier = _stored(entry)
        if earlier.key == key and earlier.files == _checksums(root, list(earlier.files)):
            shell.log.say(f"All {len(units)} files and their headers are unchanged, and so are the ops.")
            shell.log.findings.compilations += [
                Compilation(extension, unit.source, "cached", shell.log.elapsed())
                for unit, extension in units.items()
            ]
            return earlier.libraries

    def build(folder: Path) -> None:
        libraries = pack_libraries(build_libraries(prepared, DEEPSPEED, recipe), folder)
        read = {name.replace("\\ ", " ") for unit in units for name in unit.files_read()}
        files = _checksums(root, sorted(read))
        # A name that the compiler spelt in another way could not be checked again.
        is_checkable = all(files.values())
        (folder / "build.json").write_bytes(
            msgspec.json.encode(_Build(libraries, key if is_checkable else "", files))
        )

    remove(entry)
    ensure_entry(entry, build)
    return _stored(entry).libraries


def _stored(entry: Path) -> _Build:
    return read_json(entry / "build.json", _Build)


def _checksums(root: Path, names: list[str]) -> dict[str, str]:
    return {name: file_sha256(root / name) if os.path.isfile(root / name) else "" for name in names}
