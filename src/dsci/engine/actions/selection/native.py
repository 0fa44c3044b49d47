"""Finding the tests behind a C++ or CUDA file."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import PurePosixPath

from dsci.engine.actions.selection.use_map import OP, Tests, UseMap, union

_INCLUDE = re.compile(rb'#\s*include\s*["<](?:[^">\n]*/)?([^">/\n]+)[">]')


def includers_of(sources: Iterable[tuple[str, bytes]]) -> dict[str, set[str]]:
    """Files are matched by their names alone, since each op has include folders of its own."""
    includers = defaultdict(set)
    for file, source in sources:
        for included in _INCLUDE.findall(source):
            includers[included.decode(errors="replace")].add(PurePosixPath(file).name)
    return includers


def reached_from(path: str, includers: dict[str, set[str]]) -> set[str]:
    """The names of the file and of all that include it, through any others."""
    reached, waiting = set(), {PurePosixPath(path).name}
    while waiting:
        reached |= waiting
        waiting = set().union(*(includers.get(name, ()) for name in waiting)) - reached
    return reached


def users_of_native(use: UseMap, path: str, includers: dict[str, set[str]]) -> Tests:
    reached, sources = reached_from(path, includers), use.op_sources
    return union(use.users(OP, op) for op in sources if not sources[op] or reached & {*sources[op]})
