"""Finding a phase's targets and ignores in a tree where tests move."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path, PurePath

from dsci.model.job import Phase
from dsci.model.pytest_arguments import TEST, PytestArguments

# Folders of DeepSpeed's tests that got another name. A move under the same name is found without a list.
_RENAMED = {"model_parallelism": "autotp"}


@dataclass
class Targets:
    """A phase's files and folders as they are in one tree, narrowed to those that the user named."""

    targets: list[str] = field(default_factory=list)
    ignores: list[str] = field(default_factory=list)
    # The user's pytest arguments, less the tests that they name.
    arguments: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # The tests that the user named, each with what this phase has of it.
    named: dict[str, list[str]] = field(default_factory=dict)

    @property
    def is_narrowed(self) -> bool:
        return bool(self.named) or PytestArguments.parse(self.arguments).chooses_tests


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
    renamed = PurePath(*(_RENAMED.get(part, part) for part in wanted.parts))
    return None if renamed == wanted else locate(str(renamed), present)


def find_targets(phase: Phase, root: Path, typed: Sequence[str]) -> Targets:
    folder = root / phase.folder
    present = cache(
        lambda: [path.relative_to(folder) for path in folder.rglob("*") if "__pycache__" not in path.parts]
    )
    # What the phase names in its own right is not what another name has moved to.
    named = {PurePath(name) for name in (*phase.targets, *(ignore.path for ignore in phase.ignores))}
    found = Targets()

    def follow(name: str) -> str | None:
        if os.path.lexists(folder / name):
            return name
        now_at = locate(name, [path for path in present() if path not in named or path == PurePath(name)])
        if now_at and now_at != PurePath(name):
            found.notes.append(f"{phase.folder}/{name} has moved to {phase.folder}/{now_at}.")
            return str(now_at)
        return name if now_at else None

    for target in phase.targets:
        now_at = follow(target)
        (found.targets if now_at else found.missing).append(now_at or f"{phase.folder}/{target}")
    for ignore in phase.ignores:
        if now_at := follow(ignore.path):
            found.ignores.append(now_at)
            found.notes.append(f"Ignoring {phase.folder}/{now_at}: {ignore.reason}.")
        else:
            found.notes.append(f"The ignore {phase.folder}/{ignore.path} matches nothing.")
    _narrow_to_named(found, folder, root, PytestArguments.parse(typed))
    return found


def _narrow_to_named(found: Targets, folder: Path, root: Path, typed: PytestArguments) -> None:
    """Tests that the user names narrow the phase. pytest itself would add them to the targets."""
    bases = folders_up_to(root, folder)
    found.arguments = typed.without(TEST).words
    for test in typed.tests:
        name, separator, inner = test.partition("::")
        path = next((base / name for base in bases if name and os.path.exists(base / name)), None)
        # One that is not here may be another phase's.
        found.named[test] = (
            _within(found.targets, os.path.relpath(path, folder), separator + inner) if path else []
        )
    if found.named:
        found.targets = [target for targets in found.named.values() for target in targets]
        found.missing = []


def narrowed_to(own: Sequence[str], tests: Sequence[str], folder: Path, root: Path) -> list[str]:
    """The parts of `own` that hold these tests. An id starts at pytest's root: `folder`, or above it."""
    files = dict.fromkeys(test.partition("::")[0] for test in tests)
    bases = folders_up_to(root, folder)
    paths = [next((base / file for base in bases if (base / file).exists()), None) for file in files]
    names = [os.path.relpath(path, folder) for path in paths if path]
    # Given a folder whose conftest.py is broken, pytest would not start at all.
    names = [
        str(PurePath(name).parent) if (folder / name).is_dir() and _within(own, name, "") else name
        for name in names
    ]
    # pytest takes a `[` in a path for the start of a test's parameters.
    names = [os.path.dirname(name.partition("[")[0]) or "." if "[" in name else name for name in names]
    single_tests = [target for target in own if "::" in target]
    targets = [target for name in names for target in _within(own, name, "")]
    targets += [target for target in single_tests if target.partition("::")[0] in names]
    targets = [
        target
        for target in targets
        if not any(PurePath(other) in PurePath(target).parents for other in targets)
    ]
    return list(dict.fromkeys(targets))


def _within(targets: Sequence[str], path: str, inner: str) -> list[str]:
    if any(PurePath(path).is_relative_to(target) for target in targets):
        return [path + inner]
    return [target for target in targets if PurePath(target).is_relative_to(path)]


def _keeps_folders(old: PurePath, new: PurePath) -> bool:
    remaining = iter(new.parts)
    return all(part in remaining for part in old.parts)
