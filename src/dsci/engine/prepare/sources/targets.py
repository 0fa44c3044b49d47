"""Finding a phase's targets and ignores in a tree where tests move."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path, PurePath

from dsci.model.job import Phase
from dsci.model.pytest_arguments import TAKES_VALUE

_CHOOSES_TESTS = ("-k", "-m", "--deselect", "--ignore")


@dataclass
class Targets:
    targets: list[str] = field(default_factory=list)
    ignores: list[str] = field(default_factory=list)
    # The user's pytest arguments, less the tests that they name.
    arguments: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # The tests that the user named, each with what this phase has of it.
    named: dict[str, list[str]] = field(default_factory=dict)
    # If given, only the tests with these ids.
    only: list[str] = field(default_factory=list)
    # --changed dropped some of the collected tests.
    has_left_out: bool = False

    @property
    def is_narrowed(self) -> bool:
        return bool(self.named or self.only or self.has_left_out) or any(
            argument.startswith(_CHOOSES_TESTS) for argument in self.arguments
        )


def folders_up_to(root: Path, folder: Path) -> list[Path]:
    return [base for base in (folder, *folder.parents) if base.is_relative_to(root)]


def locate(name: str, present: Sequence[PurePath]) -> PurePath | None:
    """Where a path is now: in its place, under new parent folders, or the only test file of its name."""
    wanted = PurePath(name)
    if wanted in present or not wanted.parts:
        return wanted
    namesakes = [path for path in present if path.name == wanted.name]
    # `accelerator` may have become `v1/accelerator`, but `utils` is not `runtime/utils`.
    deeper = [path for path in namesakes if _keeps_folders(wanted, path)]
    for candidates in (deeper, namesakes if wanted.suffix == ".py" else []):
        if len(candidates) == 1:
            return candidates[0]
    return None


def select(phase: Phase, root: Path, typed: Sequence[str]) -> Targets:
    folder = root / phase.folder
    present = cache(
        lambda: [path.relative_to(folder) for path in folder.rglob("*") if "__pycache__" not in path.parts]
    )
    # What the phase names in its own right is not what another name has moved to.
    named = {PurePath(name) for name in (*phase.targets, *(ignore.path for ignore in phase.ignores))}
    selection = Targets()

    def follow(name: str) -> str | None:
        if os.path.lexists(folder / name):
            return name
        found = locate(name, [path for path in present() if path not in named or path == PurePath(name)])
        if found and found != PurePath(name):
            selection.notes.append(f"{phase.folder}/{name} has moved to {phase.folder}/{found}.")
            return str(found)
        return name if found else None

    for target in phase.targets:
        found = follow(target)
        (selection.targets if found else selection.missing).append(found or f"{phase.folder}/{target}")
    for ignore in phase.ignores:
        if found := follow(ignore.path):
            selection.ignores.append(found)
            selection.notes.append(f"Ignoring {phase.folder}/{found}: {ignore.reason}.")
        else:
            selection.notes.append(f"The ignore {phase.folder}/{ignore.path} matches nothing.")
    _apply_typed(selection, folder, root, typed)
    return selection


def _apply_typed(selection: Targets, folder: Path, root: Path, typed: Sequence[str]) -> None:
    """Tests that the user names narrow the phase. pytest itself would add them to the targets."""
    bases = folders_up_to(root, folder)
    for previous, argument in zip(("", *typed), typed, strict=False):
        name, separator, inner = argument.partition("::")
        path = next((base / name for base in bases if name and os.path.exists(base / name)), None)
        # One that is not here may be another phase's.
        may_be_value = previous.startswith("--") and "=" not in previous
        looks_like_test = path or name.endswith(".py") or separator or ("/" in name and not may_be_value)
        if argument.startswith("-") or previous in TAKES_VALUE or not looks_like_test:
            selection.arguments.append(argument)
        elif path:
            selection.named[argument] = _within(
                selection.targets, os.path.relpath(path, folder), separator + inner
            )
        else:
            selection.named[argument] = []
    if selection.named:
        selection.targets = [target for targets in selection.named.values() for target in targets]
        selection.missing = []


def narrowed_to(selection: Targets, tests: Sequence[str], folder: Path, root: Path) -> Targets:
    """Only these tests, and only their files. An id starts at pytest's root, which is `folder` or above."""
    files = dict.fromkeys(test.partition("::")[0] for test in tests)
    bases = folders_up_to(root, folder)
    paths = [next((base / file for base in bases if (base / file).exists()), None) for file in files]
    names = [os.path.relpath(path, folder) for path in paths if path]
    # Given a folder whose conftest.py is broken, pytest would not start at all.
    names = [
        str(PurePath(name).parent)
        if (folder / name).is_dir() and _within(selection.targets, name, "")
        else name
        for name in names
    ]
    single_tests = [target for target in selection.targets if "::" in target]
    targets = [target for name in names for target in _within(selection.targets, name, "")]
    targets += [target for target in single_tests if target.partition("::")[0] in names]
    targets = [
        target
        for target in targets
        if not any(PurePath(other) in PurePath(target).parents for other in targets)
    ]
    return replace(selection, targets=list(dict.fromkeys(targets)), only=list(tests), missing=[])


def _within(targets: Sequence[str], path: str, inner: str) -> list[str]:
    if any(PurePath(path).is_relative_to(target) for target in targets):
        return [path + inner]
    return [target for target in targets if PurePath(target).is_relative_to(path)]


def _keeps_folders(old: PurePath, new: PurePath) -> bool:
    remaining = iter(new.parts)
    return all(part in remaining for part in old.parts)
