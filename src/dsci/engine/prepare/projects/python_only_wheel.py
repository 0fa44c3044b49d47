"""DeepSpeed's wheel without its libraries. setup.py runs again only when what it looked at changes."""

import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from dsci.engine.core.shell import Command
from dsci.engine.prepare.prepared import Prepared
from dsci.engine.prepare.projects.recipe import Recipe, run_setup_py
from dsci.engine.prepare.projects.wheel import Members, read_members
from dsci.engine.prepare.sources.tree import Tree
from dsci.model.job import DEEPSPEED
from dsci.store.mirror import is_litter
from dsci.store.reuse import Inputs, Made, Reusable

_SHORT = 7


@dataclass(frozen=True)
class PythonOnlyWheel:
    recipe: Recipe
    # The wheel's members that are plain copies of the tree's files, and so can follow an edit.
    copies: list[str]
    # The files whose content setup.py's result depends on.
    deciding_files: list[str]
    # The commit that setup.py put into the version.
    commit: str

    def file_name(self, tree: Tree) -> str:
        return self._restamped(Path(self.recipe.wheel).name.encode(), tree).decode()

    def members(self, tree: Tree) -> Members:
        """What setup.py would package now."""
        copies, members = set(self.copies), {}
        for name, member in read_members(Path(self.recipe.wheel)).items():
            if name in copies:
                members[name] = replace(member, content=(tree.root / name).read_bytes())
            else:
                new_name = self._restamped(name.encode(), tree).decode()
                members[new_name] = replace(member, content=self._restamped(member.content, tree))
        return members

    def _restamped(self, text: bytes, tree: Tree) -> bytes:
        if not self.commit:
            return text
        old = f"{self.commit[:_SHORT]}[0-9a-f]*".encode()
        return re.sub(old, lambda found: tree.commit[: len(found[0])].encode(), text)


def obtain_python_only_wheel(
    prepared: Prepared, command: Command, request: Mapping[str, object]
) -> Made[PythonOnlyWheel]:
    def build(folder: Path) -> PythonOnlyWheel:
        recipe = run_setup_py(prepared, DEEPSPEED, command, request)
        kept = replace(recipe, wheel=str(shutil.copy(recipe.wheel, folder)))
        return _examined(kept, prepared.trees[DEEPSPEED])

    folder = prepared.plan.workspace.wheels(DEEPSPEED) / "python-only"
    cache = Reusable(folder, PythonOnlyWheel, partial(_inputs, prepared, command, request), _objection_to)
    found = cache.find()
    if isinstance(found, Made):
        prepared.shell.log.say("Nothing that setup.py looks at has changed, so it does not run again.")
        return found
    prepared.shell.log.say(f"No earlier result of setup.py serves: {found}.")
    return cache.make(build)


def _examined(recipe: Recipe, tree: Tree) -> PythonOnlyWheel:
    copies = [
        name
        for name, member in read_members(Path(recipe.wheel)).items()
        if not is_litter(name)
        and (file := tree.root / name).is_file()
        and file.read_bytes() == member.content
    ]
    # A checkout has links inside its package.
    originals = {os.path.relpath((tree.root / name).resolve(), tree.root) for name in copies}
    deciding = {*recipe.inputs.read_to_decide, *(set(recipe.inputs.read_to_package) - originals)}
    return PythonOnlyWheel(recipe, copies, sorted(deciding), tree.commit)


def _objection_to(wheel: PythonOnlyWheel) -> str:
    recipe = wheel.recipe
    if recipe.extensions and not all(map(is_litter, recipe.inputs.written)):
        return "it generates sources, which each new copy of the tree lacks"
    if refused := [op.name for op in recipe.ops if op.refusal]:
        return f"what {', '.join(refused)} lacked may have been installed since"
    return recipe.unseen_compilation


def _inputs(
    prepared: Prepared, command: Command, request: Mapping[str, object], wheel: PythonOnlyWheel
) -> Inputs:
    tree, read = prepared.trees[DEEPSPEED], wheel.recipe.inputs
    variables = {**prepared.shell.variables, **command.variables}
    searched = {name.partition("/")[0] for name in (*read.read_to_decide, *read.read_to_package)}
    if wheel.recipe.extensions:
        # Builders look for their sources without opening any.
        searched.add("csrc")
    names = {name if (top := name.partition("/")[0]) in searched else top for name in tree.checksums}
    return {
        **{name: tree.checksums.get(name) for name in wheel.deciding_files},
        **{f"the variable {name}": variables.get(name) for name in read.variables},
        "the list of files": sorted(map(os.fsencode, names)),
        "the options": (request, command.variables, prepared.plan.builds_for.name),
        "the virtualenv": prepared.virtualenv.key,
        "the compilers": prepared.compilers,
        "the GPUs": prepared.hardware.gpus,
        # A version loses the leading zero of a commit that has only digits, so that one cannot be replaced.
        "the commit": tree.commit if re.match(rf"0\d{{{_SHORT - 1}}}", tree.commit) else bool(tree.commit),
    }
