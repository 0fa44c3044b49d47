"""DeepSpeed's wheel without its libraries. setup.py runs again only when what it looked at changes."""

import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from dsci.engine.core.shell import Command
from dsci.engine.prepare.prepared import Prepared
from dsci.engine.prepare.projects.recipe import Recipe, configure
from dsci.engine.prepare.projects.wheel import Members, read_members
from dsci.engine.prepare.sources.tree import Tree
from dsci.host.files import digest, remove
from dsci.host.json_files import read_cached_json
from dsci.model.job import DEEPSPEED
from dsci.store.entries import ensure_entry, is_whole
from dsci.store.mirror import is_litter

_SHORT = 7


@dataclass(frozen=True)
class Skeleton:
    recipe: Recipe
    # The wheel's members that are plain copies of the tree's files, and so can follow an edit.
    copies: list[str]
    # The files whose content setup.py's result depends on.
    deciding_files: list[str]
    # The commit that setup.py put into the version.
    commit: str
    key: str = ""

    def file_name(self, tree: Tree) -> str:
        return self._restamped(Path(self.recipe.skeleton).name.encode(), tree).decode()

    def members(self, tree: Tree) -> Members:
        """What setup.py would package now."""
        copies, members = set(self.copies), {}
        for name, member in read_members(Path(self.recipe.skeleton)).items():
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


def obtain_skeleton(prepared: Prepared, command: Command, request: Mapping[str, object]) -> Skeleton:
    entry = prepared.plan.workspace.wheels(DEEPSPEED) / "skeleton"
    state = entry / "skeleton.json"
    earlier = read_cached_json(state, Skeleton) if is_whole(entry) else None
    if earlier and _is_reusable(earlier) and earlier.key == _key(prepared, command, request, earlier):
        prepared.shell.log.say("Nothing that setup.py looks at has changed, so it does not run again.")
        return earlier
    recipe = configure(prepared, DEEPSPEED, command, request)
    skeleton = _examined(recipe, prepared.trees[DEEPSPEED])
    skeleton = replace(
        skeleton,
        recipe=replace(recipe, skeleton=str(entry / Path(recipe.skeleton).name)),
        key=_key(prepared, command, request, skeleton),
    )

    def keep(folder: Path) -> None:
        shutil.copy(recipe.skeleton, folder)
        state.write_bytes(msgspec.json.encode(skeleton))

    remove(entry)
    ensure_entry(entry, keep)
    return skeleton


def _examined(recipe: Recipe, tree: Tree) -> Skeleton:
    copies = [
        name
        for name, member in read_members(Path(recipe.skeleton)).items()
        if not is_litter(name)
        and (file := tree.root / name).is_file()
        and file.read_bytes() == member.content
    ]
    # A checkout has links inside its package.
    originals = {os.path.relpath((tree.root / name).resolve(), tree.root) for name in copies}
    deciding = {*recipe.inputs.read_to_decide, *(set(recipe.inputs.read_to_package) - originals)}
    return Skeleton(recipe, copies, sorted(deciding), tree.commit)


def _is_reusable(skeleton: Skeleton) -> bool:
    """What an op lacked may have been installed since. Generated sources are gone with the next copy."""
    recipe = skeleton.recipe
    generated_sources = recipe.extensions and not all(map(is_litter, recipe.inputs.written))
    return not generated_sources and not any(op.refusal for op in recipe.ops)


def _key(prepared: Prepared, command: Command, request: Mapping[str, object], skeleton: Skeleton) -> str:
    tree, inputs = prepared.trees[DEEPSPEED], skeleton.recipe.inputs
    variables = {**prepared.shell.variables, **command.variables}
    searched = {name.partition("/")[0] for name in (*inputs.read_to_decide, *inputs.read_to_package)}
    if skeleton.recipe.extensions:
        # Builders look for their sources without opening any.
        searched.add("csrc")
    names = {name if (top := name.partition("/")[0]) in searched else top for name in tree.checksums}
    return digest(
        [tree.checksums.get(name) for name in skeleton.deciding_files],
        sorted(map(os.fsencode, names)),
        [variables.get(name) for name in inputs.variables],
        (request, command.variables, prepared.plan.builds_for.name),
        (prepared.virtualenv.key, prepared.compilers, prepared.hardware.gpus),
        # A version loses the leading zero of a commit that has only digits, so that one cannot be replaced.
        tree.commit if re.match(rf"0\d{{{_SHORT - 1}}}", tree.commit) else bool(tree.commit),
    )
