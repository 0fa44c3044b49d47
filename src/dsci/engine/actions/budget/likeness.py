"""How much each test function has in common with a change: imports, names and words.

A word counts for more, the fewer test files have it. So an edit of `offload_states.py` finds
`test_offload_states.py`, and one that reads `"pin_memory"` finds the tests that set it.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from functools import cache
from pathlib import PurePosixPath

from dsci.engine.actions.budget.outline import TestFunction

_IDENTIFIER = re.compile(r"[A-Za-z_]\w+")
_WORD = re.compile(r"[A-Z]?[a-z]{2,}\d*|[A-Z]{2,}\d*(?![a-z])")
_IMPORT = re.compile(r"^\s*(?:from ([\w.]+) )?import (\([^)]*\)|.*)", re.MULTILINE)
_HEADER = re.compile(r"(\s*)(?:async def|def|class) (\w+)")
_LINES_AROUND = 5
# Comparing more would take longer than it saves.
_MOST_LINES = 20_000

# A clue is a kind and a text.
_Clue = tuple[str, str]
_NAME, _PART, _TITLE, _MODULE = "a whole name", "a word in a name", "a word in a test's own name", "an import"
_KINDS = {_NAME: 1.0, _PART: 0.3, _TITLE: 1.0, _MODULE: 2.0}
# Where in the change a clue stands.
_PATH, _ENCLOSING, _CHANGED, _AROUND = 2.0, 2.0, 1.0, 0.3
# Where in the tests it stands.
_FUNCTION, _CLASS, _FILE = 1.0, 0.7, 0.5


def likeness(functions: Sequence[TestFunction], versions: Mapping[str, tuple[str, str]]) -> list[float]:
    """From 0 to 1, for each function. `versions` has the old and the new text of each changed file."""
    changed = _strongest(pair for path, texts in versions.items() for pair in _clues_of_change(path, *texts))
    in_text = cache(lambda text: changed.keys() & _clues_of_test(text))
    shared = [
        _strongest(
            [
                *((clue, _FUNCTION) for clue in changed.keys() & _words(_TITLE, f"{one.file} {one.name}")),
                *((clue, _FUNCTION) for clue in in_text(one.text)),
                *((clue, _CLASS) for clue in in_text(one.class_text)),
                *((clue, _FILE) for clue in in_text(one.file_text)),
            ]
        )
        for one in functions
    ]
    by_file = {(one.file, clue) for one, clues in zip(functions, shared, strict=True) for clue in clues}
    files = len({one.file for one in functions})
    worth = {
        clue: _KINDS[clue[0]] * changed[clue] * math.log((files + 1) / count) ** 2
        for clue, count in Counter(clue for _, clue in by_file).items()
    }
    scores = [sum(worth[clue] * weight for clue, weight in clues.items()) for clues in shared]
    return [score / (max(scores) or 1) for score in scores]


def _clues_of_change(path: str, old: str, new: str) -> Iterator[tuple[_Clue, float]]:
    module = PurePosixPath(path).with_suffix("")
    module = module.parent if module.name == "__init__" else module
    yield (_MODULE, ".".join(module.parts)), _PATH
    yield from _weighted(module.name, _PATH)
    yield from _weighted(" ".join(module.parts[1:-1]), _CHANGED)
    before, after = old.splitlines()[:_MOST_LINES], new.splitlines()[:_MOST_LINES]
    for tag, old_start, old_end, new_start, new_end in SequenceMatcher(None, before, after).get_opcodes():
        if tag != "equal":
            yield from _clues_of_lines(before, old_start, old_end)
            yield from _clues_of_lines(after, new_start, new_end)


def _clues_of_lines(lines: list[str], start: int, end: int) -> Iterator[tuple[_Clue, float]]:
    yield from _weighted(" ".join(_enclosing(lines, start)), _ENCLOSING)
    yield from _weighted(" ".join(lines[start:end]), _CHANGED)
    yield from _weighted(" ".join(lines[max(0, start - _LINES_AROUND) : end + _LINES_AROUND]), _AROUND)


def _enclosing(lines: list[str], index: int) -> Iterator[str]:
    """The names of the functions and classes around a line."""
    first = next((line for line in lines[index:] if line.strip()), "")
    depth = len(first) - len(first.lstrip())
    for header in filter(None, map(_HEADER.match, reversed(lines[:index]))):
        if len(header[1]) < depth:
            depth = len(header[1])
            yield header[2]


def _weighted(text: str, weight: float) -> Iterator[tuple[_Clue, float]]:
    return ((clue, weight) for clue in (*_names(text), *_words(_PART, text), *_words(_TITLE, text)))


def _clues_of_test(text: str) -> set[_Clue]:
    clues = _names(text) | _words(_PART, text)
    for source, names in _IMPORT.findall(text):
        modules = (f"{source}.{name}".lstrip(".") for name in re.findall(r"[\w.]+", names))
        clues |= {(_MODULE, module) for module in (source, *modules)}
    return clues


def _names(text: str) -> set[_Clue]:
    """`ZeroConfig`, `zero_config` and `ZERO_CONFIG` are one name."""
    return {(_NAME, name.replace("_", "").lower()) for name in set(_IDENTIFIER.findall(text))}


def _words(kind: str, text: str) -> set[_Clue]:
    return {(kind, word.lower().removesuffix("s")) for word in set(_WORD.findall(text))}


def _strongest(weighted: Iterable[tuple[_Clue, float]]) -> dict[_Clue, float]:
    return dict(sorted(weighted, key=lambda pair: pair[1]))
