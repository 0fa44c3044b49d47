"""Turning the notes that a phase's processes wrote (see `dsci_payload.recording.use`) into a map."""

import os
from collections import defaultdict
from functools import cache
from pathlib import Path

from dsci.engine.actions.selection.from_payload import BETWEEN_TESTS, START_UP, key_of
from dsci.engine.actions.selection.use_map import (
    BROWSED,
    IMPORTED,
    LEFT,
    LOST,
    OP,
    RAN,
    READ,
    MappedTest,
    Origin,
    Tests,
    UseMap,
    assemble,
    at_start_up,
)
from dsci.engine.prepare.sources.tree import Tree

_Use = tuple[str, str, int]
_OF_FILES = (RAN, READ, IMPORTED)
# Only notes about who uses what.
_NO_USE = ("test", "fixture", "with", "source")


def start_up_notes(folder: Path) -> set[bytes]:
    return _lines(folder / START_UP)


def map_from_notes(
    folder: Path, tree: Tree, origin: Origin, tests: list[MappedTest], snapshot_notes: set[bytes]
) -> UseMap:
    """`snapshot_notes` has the notes of the process that took the start-up's snapshot, if one did."""
    everything = (1 << len(tests)) - 1
    reader = _Reader(tree)
    by_line: dict[bytes, Tests] = defaultdict(int)
    for key, charged in _tests_by_user(folder, tests).items():
        for line in _lines(folder / key):
            by_line[line] |= charged
    users: dict[_Use, Tests] = defaultdict(int)
    for line, charged in by_line.items():
        users[reader.use(line)] |= charged
    # A module is imported once, for all the tests of its process.
    for line in by_line:
        if importing := line.rpartition(b"\t")[2]:
            users[reader.use(line)] |= users.get((IMPORTED, reader.real(os.fsdecode(importing)), 0), 0)

    # The next snapshot shows what a change to these does. The rest of the start-up counts for every test.
    compared = {use for use in map(reader.use, snapshot_notes) if use[0] not in (OP, LOST)}
    uncompared = set(map(reader.use, _lines(folder / START_UP))) - compared
    users |= dict.fromkeys(uncompared.union(map(reader.use, _lines(folder / BETWEEN_TESTS))), everything)
    for index, test in enumerate(tests):
        if not (folder / key_of("test", test.id)).exists():
            users[LOST, "pytest", 0] |= 1 << index

    kept = {use: found for use, found in users.items() if reader.is_kept(use)}
    for kind, name, block in filter(reader.is_kept, compared):
        if kind in (*_OF_FILES, BROWSED):
            kept[at_start_up(kind), name, block] = everything
    ops = {name: sorted(reader.op_sources[name]) for kind, name, _ in users if kind == OP}
    return assemble(origin, tests, kept, ops)


class _Reader:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self.op_sources: dict[str, set[str]] = defaultdict(set)
        self.real = cache(self._real)

    def use(self, line: bytes) -> _Use:
        kind, name, detail, _ = line.decode(errors="replace").split("\t")
        if kind == "source":
            self.op_sources[name].add(os.path.basename(detail))
        if kind == LEFT:
            return kind, f"{self.real(name) if name else ''}:{detail}", 0
        if kind in (*_OF_FILES, BROWSED):
            return kind, self.real(name), int(detail or 0)
        return kind, name, 0

    def is_kept(self, use: _Use) -> bool:
        """What the build or the tests wrote into the tree is no source."""
        kind, name, _ = use
        return name in self._tree.checksums if kind in _OF_FILES else kind not in _NO_USE

    def _real(self, name: str) -> str:
        """Links give some of DeepSpeed's files a second name."""
        root = self._tree.root
        return os.path.relpath((root / name).resolve(), root.resolve())


def _tests_by_user(folder: Path, tests: list[MappedTest]) -> dict[str, Tests]:
    """For each file of notes, the tests that depend on what it lists."""
    charged: dict[str, Tests] = defaultdict(int)
    shared_with = cache(_shared_with)
    for index, test in enumerate(tests):
        waiting = [key_of("test", test.id)]
        while waiting:
            if not charged[key := waiting.pop()] >> index & 1:
                charged[key] |= 1 << index
                waiting += shared_with(folder / key)
    return charged


def _shared_with(file: Path) -> list[str]:
    return [line.split(b"\t")[1].decode() for line in _lines(file) if line.startswith(b"with\t")]


def _lines(file: Path) -> set[bytes]:
    # A file name with a tab or a line break in it gives no whole note.
    lines = set(file.read_bytes().split(b"\n")) if file.exists() else set()
    return {line for line in lines if line.count(b"\t") == 3}
