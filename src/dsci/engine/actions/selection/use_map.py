"""The map of what each test used, and its file."""

import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

import msgspec

from dsci.engine.actions.selection.from_payload import Snapshot
from dsci.host.files import write_atomically
from dsci.model.case import Outcome
from dsci.model.errors import Failure
from dsci.model.record import Identity

FORMAT = 2
LARGEST_FILE = 32 << 20
_LARGEST_CONTENT = 256 << 20
# A set of a map's tests, as a number: bit N stands for `UseMap.tests[N]`.
Tests = int

# What a test can use: a file's blocks, its content, its module, a folder's listing and an op.
RAN = "ran"
READ = "read"
IMPORTED = "imported"
BROWSED = "browsed"
OP = "op"
# A name that it computed, a module or class whose names it listed, and a class whose fields it read at once.
NAMED = "named"
LISTED = "listed"
DUMPED = "dumped"
# A variable that it left changed for later tests, as `file:name`.
LEFT = "left"
# It started a shell or a script.
SHELL = "shell"
# A process of the test that could not be followed.
LOST = "lost"


def at_start_up(kind: str) -> str:
    """The kind for what the start-up of a test uses, as far as its snapshot has seen it."""
    return f"start-up {kind}"


class NoChoice(Failure):
    """Nothing can be left out, for the reason given."""


class MappedTest(msgspec.Struct, frozen=True, array_like=True):
    phase: str
    id: str
    # From the root of its project.
    file: str
    outcome: Outcome
    seconds: float
    # A key of `UseMap.start_ups`. Without a snapshot it is empty, and the start-up counts as the test's own.
    start_up: str = ""


@dataclass(frozen=True)
class StartUp:
    """What pytest had imported and collected before the first test, and how to have it do so again."""

    phase: str
    targets: list[str]
    ignores: list[str]
    snapshot: Snapshot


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
    start_ups: dict[str, StartUp] = field(default_factory=dict)
    format: int = FORMAT

    @property
    def everything(self) -> Tests:
        return (1 << len(self.tests)) - 1

    def those(self, fits: Callable[[MappedTest], bool]) -> Tests:
        return int("0" + "".join("01"[fits(test)] for test in reversed(self.tests)), 2)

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
    """For maps of one origin and format. A test in several gets all its uses, and its last outcome."""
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
    needed = {test.start_up for test in merged.tests}
    merged.start_ups = {key: one for use in maps for key, one in use.start_ups.items() if key in needed}
    merged.machines = sorted({machine for use in maps for machine in use.machines})
    return replace(merged, format=maps[0].format)


def without_source(identity: Identity) -> Identity:
    return replace(identity, source="")


def write_map(path: Path, use: UseMap) -> None:
    write_atomically(path, encode_map(use))


def encode_map(use: UseMap) -> bytes:
    return gzip.compress(msgspec.json.encode(use), compresslevel=6)


class _Version(msgspec.Struct):
    format: int


def read_map(path: Path) -> UseMap:
    try:
        with path.open("rb") as file:
            return decode_map(file.read(LARGEST_FILE + 1), str(path))
    except OSError as error:
        raise NoChoice(f"The map in {path} cannot be read: {error.strerror}.") from error


def decode_map(packed: bytes, place: str) -> UseMap:
    """A map may come from anyone, so all of it is checked."""
    try:
        # gzip's checksum finds a changed byte as well as a missing end.
        with gzip.open(io.BytesIO(packed)) as unpacked:
            content = unpacked.read(_LARGEST_CONTENT + 1)
        if len(packed) > LARGEST_FILE or len(content) > _LARGEST_CONTENT:
            raise NoChoice(
                f"The map in {place} is larger than {LARGEST_FILE >> 20} MiB, "
                f"or than {_LARGEST_CONTENT >> 20} MiB unpacked."
            )
        if (version := msgspec.json.decode(content, type=_Version).format) not in (1, FORMAT):
            raise NoChoice(
                f"The map in {place} has the format {version}, and this release reads 1 and {FORMAT}."
            )
        use = msgspec.json.decode(content, type=UseMap)
        _check_sets(use)
        _check_words(use)
    except (OSError, EOFError, ValueError, RecursionError, zlib.error) as error:
        raise NoChoice(f"The map in {place} is damaged: {error}.") from error
    return use


def _check_words(use: UseMap) -> None:
    """These become arguments of git and pytest, and names of files."""
    origin = use.origin
    if not (re.fullmatch(r"\w[\w.-]*", origin.identity.job) and re.fullmatch(r"[0-9a-f]*", origin.commit)):
        raise ValueError("it names no job or no commit")
    arguments = [path for one in use.start_ups.values() for path in (*one.targets, *one.ignores)]
    paths = map(PurePosixPath, (*arguments, *origin.edited))
    if any(path.startswith(("-", "@")) for path in arguments) or any(
        path.is_absolute() or ".." in path.parts or "\0" in str(path) for path in paths
    ):
        raise ValueError("it has a path that is not in the project")
    if any(test.seconds < 0 for test in use.tests):
        raise ValueError("it has a time below zero")


def _check_sets(use: UseMap) -> None:
    indexes = {index for names in use.uses.values() for lines in names.values() for index in lines.values()}
    if not indexes <= set(range(len(use.sets))):
        raise ValueError("it refers to sets of tests that it lacks")
    if not 0 <= union(int(text, 16) for text in use.sets) <= use.everything:
        raise ValueError("it refers to tests that it lacks")
    if not {test.start_up for test in use.tests} <= {"", *use.start_ups}:
        raise ValueError("it refers to snapshots that it lacks")
