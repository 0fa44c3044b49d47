"""What the preloader imports. It learns that once, from a cold import of conftest.py and DeepSpeed."""

from __future__ import annotations

import json
import os
import runpy
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any, Mapping, NamedTuple, Sequence

from dsci_payload.preloading.conditions import Conditions, first_changed, stamps_of_modules
from dsci_payload.preloading.watcher import PACKAGE, SETS, Watcher, is_own

_UNFINISHED = "the import of DeepSpeed fails"


class Recipe(NamedTuple):
    # What it was learnt with. Other packages or variables may make a package import less.
    conditions: Sequence[str]
    stamps: dict[str, str]
    # In order: `[module]` to import, or `[name, value]` of a variable that the project sets in between.
    steps: list[list[str]]
    # The watcher's essential acts. A fork shows a cold start's result only if DeepSpeed still does these.
    acts: list[str]

    def save(self, file: str) -> None:
        Path(f"{file}.part").write_text(json.dumps(self))
        os.replace(f"{file}.part", file)

    def difference_from(self, acts: list[str], variables: Mapping[str, str]) -> str:
        """Empty if an import with these acts may use the preloaded modules. It may import more."""
        # A worker has inherited the variables that DeepSpeed sets.
        inherited = {f"{name}={value}" for name, value in variables.items()}
        expected = (act for act in self.acts if act.partition(SETS)[2] not in inherited)
        remaining = iter(acts)
        if gone := next((act for act in expected if act not in remaining), ""):
            return f"it is no longer so that {gone.partition('=')[0]}"
        new = (act for act in acts if SETS in act and act not in self.acts)
        return next((f"now {act.partition('=')[0]}" for act in new), "")


def stored_recipe(file: str, conditions: Conditions) -> Recipe | None:
    with suppress(OSError, ValueError, TypeError):
        recipe = Recipe(*json.loads(Path(file).read_bytes()))
        if tuple(recipe.conditions) == conditions and not first_changed(recipe.stamps):
            return recipe
    return None


def learn_recipe(settings: dict[str, Any], conditions: Conditions) -> Recipe:
    """This imports DeepSpeed, so the process is of no use afterwards."""
    tree, steps = settings["tree"], []

    class NotingFinder:
        def find_spec(self, name: str, *_: Any) -> None:
            steps.append([name])

    def note_variable(file: str, name: str, value: str) -> None:
        if file.startswith(tree):
            steps.append([name, value])

    sys.meta_path.insert(0, NotingFinder())
    watcher = Watcher(note_variable)
    try:
        for conftest in filter(os.path.isfile, settings["conftests"]):
            sys.path.insert(0, os.path.dirname(conftest))
            runpy.run_path(conftest)
        __import__(PACKAGE)
    except BaseException:
        traceback.print_exc()
        watcher.essential.append(_UNFINISHED)
    kept = [step for step in steps if step[1:] or _is_another_package(step[0], tree)]
    return Recipe(conditions, stamps_of_modules(step[0] for step in kept), kept, watcher.essential)


def _is_another_package(name: str, tree: str) -> bool:
    spec = getattr(sys.modules.get(name.partition(".")[0]), "__spec__", None)
    places = [spec.origin or "", *(spec.submodule_search_locations or ())] if spec else []
    return (
        name in sys.modules and not is_own(name) and not any(str(place).startswith(tree) for place in places)
    )
