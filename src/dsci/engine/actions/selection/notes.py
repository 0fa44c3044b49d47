"""Turning the notes that a phase's processes wrote (see `dsci_payload.recording.use`) into a map."""

import os
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from dsci.engine.actions.selection.use_map import (
    IMPORTED,
    LOST,
    OP,
    RAN,
    READ,
    MappedTest,
    Origin,
    Tests,
    UseMap,
    assemble,
)
from dsci.engine.prepare.sources.tree import Tree

# The type checker knows the payload by the name that the job's Python uses.
if TYPE_CHECKING:
    from dsci_payload.recording.use import START_UP, key_of
else:
    from dsci.payload.dsci_payload.recording.use import START_UP, key_of

_Use = tuple[str, str, int]


def map_from_notes(folder: Path, tree: Tree, origin: Origin, tests: list[MappedTest]) -> UseMap:
    everything = (1 << len(tests)) - 1
    by_note: dict[bytes, Tests] = defaultdict(int)
    for key, charged in _tests_by_user(folder, tests).items():
        for line in _lines(folder / key):
            # What is imported while tests are collected is there for all of them, whichever file came first.
            is_import = line.startswith(b"imported\t") or not line.endswith(b"\t")
            by_note[line] |= everything if is_import and key.startswith("file") else charged

    @cache
    def real(name: str) -> str:
        """Links give some of DeepSpeed's files a second name."""
        return os.path.relpath((tree.root / name).resolve(), tree.root.resolve())

    users: dict[_Use, Tests] = defaultdict(int)
    op_sources: dict[str, set[str]] = defaultdict(set)
    imported_by: dict[_Use, set[str]] = defaultdict(set)
    for line, charged in by_note.items():
        kind, name, detail, importing = line.decode(errors="replace").split("\t")
        if kind == "source":
            op_sources[name].add(os.path.basename(detail))
        elif kind in (RAN, READ, IMPORTED, OP, LOST):
            use = (kind, name if kind in (OP, LOST) else real(name), int(detail or 0))
            users[use] |= charged
            if importing:
                imported_by[use].add(real(importing))
    for use, modules in imported_by.items():
        for module in modules:
            users[use] |= users.get((IMPORTED, module, 0), 0)
    for index, test in enumerate(tests):
        if not (folder / key_of("test", test.id)).exists():
            users[LOST, "pytest", 0] |= 1 << index
    ops = {name: sorted(op_sources[name]) for kind, name, _ in users if kind == OP}
    # What the build or the tests wrote into the tree is no source.
    kept = {use: found for use, found in users.items() if use[0] in (OP, LOST) or use[1] in tree.checksums}
    return assemble(origin, tests, kept, ops)


def _tests_by_user(folder: Path, tests: list[MappedTest]) -> dict[str, Tests]:
    """For each file of notes, the tests that depend on what it lists."""
    # The files of other shards' tests were imported here too.
    charged = dict.fromkeys((file.name for file in folder.glob("file-*")), 0)
    charged[START_UP] = (1 << len(tests)) - 1
    for index, test in enumerate(tests):
        own = key_of("test", test.id)
        for key in (own, key_of("file", test.id.partition("::")[0]), *_shared_with(folder / own)):
            charged[key] = charged.get(key, 0) | 1 << index
    return charged


def _shared_with(file: Path) -> Iterator[str]:
    return (line.split(b"\t")[1].decode() for line in _lines(file) if line.startswith(b"with\t"))


def _lines(file: Path) -> set[bytes]:
    # A file name with a tab or a line break in it gives no whole note.
    lines = set(file.read_bytes().split(b"\n")) if file.exists() else set()
    return {line for line in lines if line.count(b"\t") == 3}
