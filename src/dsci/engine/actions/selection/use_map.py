"""The map of what each test used, and its file."""

import gzip
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from dsci.host.files import write_atomically
from dsci.model.case import Outcome
from dsci.model.errors import Failure
from dsci.model.record import Identity

FORMAT = 1
# A set of a map's tests, as a number: bit N stands for `UseMap.tests[N]`.
Tests = int

# What can be used. Each kind is followed by a file's path, or by an op's name.
RAN = "ran"
READ = "read"
IMPORTED = "imported"
OP = "op"
# A process of the test that could not be followed.
LOST = "lost"


class NoChoice(Failure):
    """Nothing can be left out, for the reason given."""


class MappedTest(msgspec.Struct, frozen=True, array_like=True):
    phase: str
    id: str
    # From the root of its project.
    file: str
    outcome: Outcome
    seconds: float


@dataclass(frozen=True)
class Origin:
    """What was recorded. Maps merge only if this is equal."""

    # Without its source, which is named differently in CI and in each clone.
    identity: Identity
    # A digest of the job's pins, build and phases.
    setup: str
    commit: str
    # Files that differed from the commit, so that the map's line numbers say nothing about them.
    edited: tuple[str, ...] = ()


@dataclass
class UseMap:
    origin: Origin
    tests: list[MappedTest] = field(default_factory=list)
    # By kind and name, then by the first line of a block of code, or else 0: an index into `sets`.
    uses: dict[str, dict[str, dict[int, int]]] = field(default_factory=dict)
    # Each distinct set of tests, in hexadecimal. Most blocks share theirs with many others.
    sets: list[str] = field(default_factory=list)
    # The names of each op's source files. Empty if no builder loaded it.
    op_sources: dict[str, list[str]] = field(default_factory=dict)
    # The kinds of machine that it was recorded on.
    machines: list[str] = field(default_factory=list)
    format: int = FORMAT

    @property
    def everything(self) -> Tests:
        return (1 << len(self.tests)) - 1

    def users(self, kind: str, name: str, lines: Iterable[int] | None = None) -> Tests:
        """The tests that used the blocks at those lines, or else any part of it."""
        by_line = self.uses.get(kind, {}).get(name, {})
        wanted = by_line.keys() if lines is None else by_line.keys() & set(lines)
        return union(int(self.sets[index], 16) for index in {by_line[line] for line in wanted})


def union(sets: Iterable[Tests]) -> Tests:
    every = 0
    for tests in sets:
        every |= tests
    return every


def members(tests: Tests) -> Iterator[int]:
    return (index for index, bit in enumerate(reversed(f"{tests:b}")) if bit == "1")


def assemble(
    origin: Origin,
    tests: list[MappedTest],
    users: Mapping[tuple[str, str, int], Tests],
    op_sources: dict[str, list[str]],
) -> UseMap:
    use = UseMap(origin, tests, op_sources=op_sources)
    indexes: dict[Tests, int] = {}
    for (kind, name, line), found in sorted(users.items()):
        use.uses.setdefault(kind, {}).setdefault(name, {})[line] = indexes.setdefault(found, len(indexes))
    use.sets = [f"{found:x}" for found in indexes]
    return use


def merge(maps: list[UseMap]) -> UseMap:
    """A test that several maps have gets all their uses, and the last one's outcome."""
    tests = {(test.phase, test.id): test for use in maps for test in use.tests}
    places = {key: index for index, key in enumerate(tests)}
    users: dict[tuple[str, str, int], Tests] = {}
    op_sources: dict[str, list[str]] = {}
    for use in maps:
        bits = [1 << places[test.phase, test.id] for test in use.tests]
        sets = [union(bits[index] for index in members(int(text, 16))) for text in use.sets]
        for kind, names in use.uses.items():
            for name, lines in names.items():
                for line, index in lines.items():
                    users[kind, name, line] = users.get((kind, name, line), 0) | sets[index]
        for op, sources in use.op_sources.items():
            op_sources[op] = sorted({*sources, *op_sources.get(op, ())})
    merged = assemble(maps[0].origin, list(tests.values()), users, op_sources)
    return replace(merged, machines=sorted({machine for use in maps for machine in use.machines}))


def without_source(identity: Identity) -> Identity:
    return replace(identity, source="")


def write_map(path: Path, use: UseMap) -> None:
    write_atomically(path, gzip.compress(msgspec.json.encode(use), compresslevel=6))


class _Version(msgspec.Struct):
    format: int


def read_map(path: Path) -> UseMap:
    try:
        # gzip's checksum finds a changed byte as well as a missing end.
        content = gzip.decompress(path.read_bytes())
        if (version := msgspec.json.decode(content, type=_Version).format) != FORMAT:
            raise NoChoice(f"The map in {path} has the format {version}, and this release reads {FORMAT}.")
        use = msgspec.json.decode(content, type=UseMap)
        _check_sets(use)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise NoChoice(f"The map in {path} is damaged: {error}.") from error
    return use


def _check_sets(use: UseMap) -> None:
    indexes = {index for names in use.uses.values() for lines in names.values() for index in lines.values()}
    if not indexes <= set(range(len(use.sets))):
        raise ValueError("it refers to sets of tests that it lacks")
    if not 0 <= union(int(text, 16) for text in use.sets) <= use.everything:
        raise ValueError("it refers to tests that it lacks")
