"""Finding the tests that ran code with a certain word in it, in the source that a map was recorded on."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import PurePosixPath

from dsci.engine.actions.selection.from_payload import lambda_block, words_of
from dsci.engine.actions.selection.syntax import (
    UNPARSABLE,
    Function,
    does_nothing,
    first_block,
    header,
    own_statements,
    parse,
    statements_in,
)
from dsci.engine.actions.selection.use_map import LEFT, LISTED, NAMED, RAN, READ, Tests, UseMap, union
from dsci.engine.actions.selection.versions import CommitFiles

# How a word is used.
_VARIABLE, _ATTRIBUTE, _IMPORT, _STAR_IMPORT = range(4)
_Mention = tuple[int, str]
# With these, code can reach any variable of its file.
_ANY_VARIABLE = ("globals", "eval", "exec")
_WORD = re.compile(r"[^\W\d]\w*")
_MANGLED = re.compile(r"_[^_]\w*?(__\w+)")


class Mentions:
    def __init__(self, use: UseMap, recorded: CommitFiles, kind: str = RAN) -> None:
        """`kind` says whose blocks count: the tests' own, or their start-up's."""
        self._use, self._recorded, self._kind = use, recorded, kind
        self._blocks: dict[str, Mapping[_Mention, set[int]]] = {}
        self._anywhere: dict[_Mention, Tests] = {}

    def variable(self, file: str, name: str) -> Tests:
        """The tests that read a module's variable from within the module, or that read its source."""
        mentions = ((_VARIABLE, word) for word in (*_spellings(name), *_ANY_VARIABLE))
        return union(self._in_file(file, mention) for mention in mentions) | self._use.users(READ, file)

    def attribute(self, name: str) -> Tests:
        """The tests that may have asked any object for this name: as `a.name`, in a string, or computed."""
        found = union(self._in_all_files((_ATTRIBUTE, word)) for word in _spellings(name))
        return found | self._use.users(NAMED, name)

    def anywhere(self, name: str) -> Tests:
        """The tests that ran code with this word in it."""
        return self._in_all_files((_VARIABLE, name)) | self.attribute(name)

    def imported(self, name: str) -> Tests:
        """The tests that may have imported a module with this last name."""
        return self._in_all_files((_IMPORT, name)) | self._use.users(NAMED, name)

    def listed(self, name: str) -> Tests:
        """The tests that went through all names of a module or class that is called so."""
        starred = self._in_all_files((_STAR_IMPORT, name))
        return starred | self._use.users(LISTED, name) | self._use.users(LISTED, "*")

    def heirs(self, tests: Tests) -> Iterator[tuple[Tests, str]]:
        """Those who use what these tests have left in a cache, each with its name, and so on."""
        waiting = self._leftovers
        while reached := [one for one in waiting if one[0] & tests]:
            waiting = [one for one in waiting if not one[0] & tests]
            for _, file, name in reached:
                users = self.variable(file, name) | self.attribute(name)
                yield users, name
                tests |= users

    @cached_property
    def _leftovers(self) -> list[tuple[Tests, str, str]]:
        """Each has the tests that left it, its file and its name."""
        keys = self._use.uses.get(LEFT, ())
        return [(self._use.users(LEFT, key), key.rpartition(":")[0], key.rpartition(":")[2]) for key in keys]

    def _in_all_files(self, mention: _Mention) -> Tests:
        if mention not in self._anywhere:
            # A relative import does not spell out its package.
            files = (file for file, words in self._words.items() if mention[1] in words or mention[1] in file)
            self._anywhere[mention] = union(self._in_file(file, mention) for file in files)
        return self._anywhere[mention]

    def _in_file(self, file: str, mention: _Mention) -> Tests:
        if file not in self._blocks:
            self._blocks[file] = _blocks_by_mention(file, self._sources.get(file, b""))
        blocks = self._blocks[file].get(mention)
        return self._use.users(self._kind, file, blocks) if blocks else 0

    @cached_property
    def _sources(self) -> dict[str, bytes]:
        return self._recorded.read(self._use.uses.get(self._kind, {}))

    @cached_property
    def _words(self) -> dict[str, set[str]]:
        """Spares the parsing of most files."""
        sources = self._sources.items()
        return {file: set(_WORD.findall(source.decode(errors="replace"))) for file, source in sources}


def _spellings(name: str) -> list[str]:
    """Inside the class Engine, `_Engine__step` is written `__step`."""
    mangled = _MANGLED.fullmatch(name)
    return [name, mangled[1]] if mangled else [name]


def _blocks_by_mention(file: str, source: bytes) -> Mapping[_Mention, set[int]]:
    blocks = defaultdict(set)
    # Only a file with uncommitted edits can have run although it is broken at the commit.
    with suppress(*UNPARSABLE):
        for statement, block in statements_in(parse(source)):
            for mention, line in _of_statement(file, statement, block):
                blocks[mention].add(line)
    return blocks


def _of_statement(file: str, statement: ast.stmt, block: int) -> Iterator[tuple[_Mention, int]]:
    # To run a function is to use it and its class, whoever looked them up.
    if isinstance(statement, Function):
        yield from (((how, statement.name), first_block(statement)) for how in (_VARIABLE, _ATTRIBUTE))
    elif isinstance(statement, ast.ClassDef):
        methods = (one for one in own_statements(statement) if isinstance(one, Function))
        yield from (((_VARIABLE, statement.name), first_block(method)) for method in methods)
    for node in () if does_nothing(statement) else header(statement):
        yield from ((mention, block) for mention in _of_node(file, node))
        if isinstance(node, ast.Lambda):
            yield from (
                (one, lambda_block(node)) for inner in ast.walk(node) for one in _of_node(file, inner)
            )


def _of_node(file: str, node: ast.AST) -> list[_Mention]:
    match node:
        case ast.Name(id=name):
            return [(_VARIABLE, name)]
        case ast.Attribute(attr=name) | ast.keyword(arg=str(name)):
            return [(_ATTRIBUTE, name)]
        case ast.MatchClass(kwd_attrs=names):
            return [(_ATTRIBUTE, name) for name in names]
        case ast.alias(name=text):
            return _of_path(text)
        case ast.ImportFrom(module=text, level=level, names=aliases):
            package = PurePosixPath(file).parents[level - 1].name if 0 < level <= file.count("/") else ""
            source = words_of(f"{package}.{text or ''}") or [""]
            starred = [(_STAR_IMPORT, source[-1])] if aliases[0].name == "*" else []
            return [*((_IMPORT, word) for word in source), *starred]
        case ast.Constant(value=str(text)):
            return _of_path(text)
    return []


def _of_path(text: str) -> list[_Mention]:
    return [(how, word) for word in words_of(text) for how in (_ATTRIBUTE, _IMPORT)]
