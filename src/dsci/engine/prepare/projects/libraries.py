"""DeepSpeed's precompiled ops. The last ones serve while all that went into them is unchanged."""

import os
from dataclasses import dataclass
from pathlib import Path

from dsci.engine.prepare.prepared import Prepared
from dsci.engine.prepare.projects.recipe import Recipe, build_libraries, units_of
from dsci.engine.prepare.projects.wheel import Libraries, pack_libraries
from dsci.host.files import file_sha256
from dsci.model.job import DEEPSPEED
from dsci.model.record import Compilation
from dsci.store.reuse import Inputs, Made, Reusable


@dataclass(frozen=True)
class _LinkedOps:
    libraries: Libraries
    # Each source and header that a compiler read, the system's too.
    files_read: list[str]


def obtain_libraries(prepared: Prepared, recipe: Recipe) -> Libraries:
    shell, compilers, root = prepared.shell, prepared.compilers, prepared.trees[DEEPSPEED].root
    units = units_of(prepared, DEEPSPEED, recipe)

    def inputs_of(ops: _LinkedOps) -> Inputs:
        return {
            # With the files, this is the compiler cache's own key.
            "the compile commands": [(compilers.command(unit), compilers.variables(unit)) for unit in units],
            "the link commands": (recipe.extensions, shell.variables.get("LIBRARY_PATH")),
            "the virtualenv": prepared.virtualenv.key,
            **{name: file_sha256(root / name) for name in ops.files_read if os.path.isfile(root / name)},
        }

    def objection_to(ops: _LinkedOps) -> str:
        if shell.variables.get("CCACHE_REMOTE_STORAGE"):
            return "the shared cache gets the objects that it lacks only if they are looked up"
        # Or the compiler spelt its name in a way that cannot be checked.
        gone = next((name for name in ops.files_read if not os.path.isfile(root / name)), "")
        return f"{gone} is gone" if gone else recipe.unseen_compilation

    def build(folder: Path) -> _LinkedOps:
        libraries = pack_libraries(build_libraries(prepared, DEEPSPEED, recipe), folder)
        read = {name.replace("\\ ", " ") for unit in units for name in (unit.source, *unit.files_read())}
        return _LinkedOps(libraries, sorted(read))

    cache = Reusable(prepared.plan.workspace.wheels(DEEPSPEED) / "ops", _LinkedOps, inputs_of, objection_to)
    found = cache.find()
    if not isinstance(found, Made):
        shell.log.say(f"Building the ops: {found}.")
        return cache.make(build).value.libraries
    shell.log.say(f"All {len(units)} files and their headers are unchanged, and so are the ops.")
    shell.log.findings.compilations += [
        Compilation(extension, unit.source, "cached", shell.log.elapsed())
        for unit, extension in units.items()
    ]
    return found.value.libraries
