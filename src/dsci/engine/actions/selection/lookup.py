"""Finding the tests behind a block, a name or a native file, in the source that a map was recorded on."""

import ast
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import PurePosixPath

from dsci.engine.actions.selection.edits import IMPORT
from dsci.engine.actions.selection.syntax import (
    Function,
    Import,
    decorator_names,
    entry,
    lines_with,
    method_entries,
    parse,
    statements_at,
    words_of,
)
from dsci.engine.actions.selection.use_map import IMPORTED, OP, RAN, Tests, UseMap, members, union
from dsci.engine.actions.selection.versions import Commit
from dsci.engine.prepare.sources.tree import NATIVE_SUFFIXES

_TEST_FILE = re.compile(r"test_.*\.py|.*_test\.py")
_INCLUDE = re.compile(rb'#\s*include\s*["<](?:[^">\n]*/)?([^">/\n]+)[">]')
# A name in more files than this is everywhere, and reading them all would take seconds.
_MOST_FILES_WITH_A_NAME = 40


def is_test_file(path: str) -> bool:
    return bool(_TEST_FILE.fullmatch(PurePosixPath(path).name))


def module_name(path: str) -> str:
    file = PurePosixPath(path)
    return file.parent.name if file.stem == "__init__" else file.stem


class Lookup:
    def __init__(self, use: UseMap, recorded: Commit) -> None:
        self.use = use
        self.recorded = recorded

    def tests_in(self, path: str) -> Tests:
        return self._tests_by_file.get(path, 0)

    def tests_named(self, path: str, name: str) -> Tests:
        """The tests of a file, and of those that import it, with this class or function in their id."""
        tests = self.use.tests
        return union(1 << i for i in members(self.importers(path)) if name in re.split(r"::|\[", tests[i].id))

    def tests_under(self, folder: PurePosixPath) -> Tests:
        files = self._tests_by_file
        return union(tests for file, tests in files.items() if folder in PurePosixPath(file).parents)

    def importers(self, path: str) -> Tests:
        if PurePosixPath(path).name == "conftest.py":
            return self.tests_under(PurePosixPath(path).parent)
        if is_test_file(path):
            return self.tests_in(path) | self._borrowers(path)
        return self.use.users(IMPORTED, path) | self.use.users(RAN, path)

    def users_of_blocks(self, path: str, blocks: Collection[int]) -> Tests:
        if not blocks:
            return 0
        if IMPORT in blocks or PurePosixPath(path).name == "conftest.py" or path in self.use.origin.edited:
            return self.importers(path)
        if is_test_file(path):
            return self._borrowers(path) | union(self._tests_around(path, line) for line in blocks)
        return self.use.users(RAN, path, blocks)

    def is_named(self, word: str) -> bool:
        return any(lines_with(word, source) for source in self._python.values())

    def is_starred(self, path: str) -> bool:
        """Whether any file takes all the names of this module, or of another that is called the same."""
        statement = f"{module_name(path)} import *".encode()
        return any(statement in source for source in self._python.values())

    def users_of_name(self, name: str, changed: Collection[str], beside: str = "") -> Tests:
        """The tests that ran a statement with this name in it, and with the word `beside` if there is one."""
        found, waiting, seen = 0, [name], {name}
        while waiting:
            word = waiting.pop()
            files = {
                path: lines
                for path, source in self._python.items()
                if beside.encode() in source and (lines := lines_with(word, source)) and self.importers(path)
            }
            if beside:
                files = {path: lines for path, lines in files.items() if self._pairs(path, word, beside)}
            if len(files) > _MOST_FILES_WITH_A_NAME:
                return self.use.everything
            for path, lines in files.items():
                blocks, heirs = self._blocks_naming(path, lines, word, beside, path in changed)
                found |= self.users_of_blocks(path, blocks)
                waiting += heirs - seen
                seen |= heirs
        return found

    def users_of_native(self, path: str, changed: dict[str, bytes]) -> Tests:
        """Files are matched by their names alone, since each op has include folders of its own."""
        includers: dict[str, set[str]] = defaultdict(set)
        for file, source in (*self._native.items(), *changed.items()):
            for included in _INCLUDE.findall(source) if file.endswith(NATIVE_SUFFIXES) else ():
                includers[included.decode(errors="replace")].add(PurePosixPath(file).name)
        reached, waiting = set(), {PurePosixPath(path).name}
        while waiting:
            reached |= waiting
            waiting = set().union(*(includers[name] for name in waiting)) - reached
        sources = self.use.op_sources
        return union(self.use.users(OP, op) for op in sources if not sources[op] or reached & {*sources[op]})

    def _pairs(self, path: str, word: str, beside: str) -> bool:
        """A quick look at the text: `beside.word`, or `beside import word`."""
        pattern = rf"\b{re.escape(beside)}\b(\.|['\", ]+|\s+import\s*(\([^)]*|[^\n(]*)){re.escape(word)}\b"
        return bool(re.search(pattern.encode(), self._python[path]))

    def _blocks_naming(
        self, path: str, lines: list[int], word: str, beside: str, is_changed: bool
    ) -> tuple[set[int], set[str]]:
        """Also gives the names that stand for the same thing: subclasses and aliases."""
        blocks: set[int] = set()
        heirs: set[str] = set()
        try:
            module = parse(self._python[path])
        except (SyntaxError, ValueError):
            return {IMPORT}, heirs
        for statement, block in statements_at(module, lines):
            words = words_of(statement)
            if isinstance(statement, Function) and statement.name == word:
                if any("abstract" in name for name in decorator_names(statement)):
                    blocks.add(block)
            elif word not in words or (beside and beside not in words):
                continue
            elif isinstance(statement, ast.ClassDef):
                blocks |= method_entries(statement)
                heirs.add(statement.name)
            elif isinstance(statement, Function):
                blocks.add(entry(statement))
            elif isinstance(statement, Import) and statement in module.body:
                heirs |= {alias.asname for alias in statement.names if alias.name == word and alias.asname}
                # pytest imports most files anyway, and so shows whether they still find the name.
                if not is_changed and (beside or self.importers(path) != self.use.everything):
                    blocks.add(block)
            else:
                blocks.add(block)
        return blocks, heirs

    def _tests_around(self, path: str, line: int) -> Tests:
        """Test files have no probes. A line in a test or its class is theirs, and any other the file's."""
        source = self._python[path]
        names = []
        for statement, _ in statements_at(parse(source), [line]):
            if not (isinstance(statement, Function | ast.ClassDef) and statement.lineno < line):
                break
            # A subclass or a caller would share it.
            if not statement.name.lower().startswith("test") or _is_reused(statement, source):
                break
            names.append(statement.name)
            if isinstance(statement, Function):
                break
        return union(1 << index for index in self._with_names(path, names)) or self.tests_in(path)

    def _with_names(self, path: str, names: list[str]) -> Iterator[int]:
        for index in members(self.tests_in(path)):
            if self.use.tests[index].id.partition("[")[0].split("::")[1 : len(names) + 1] == names:
                yield index

    def _borrowers(self, path: str) -> Tests:
        """The tests of other files that import this test file."""
        name = re.escape(module_name(path))
        imports = re.compile(rf"(from\s+[\w.]*|import\s+[\w., ]*)\b{name}\b".encode())
        stem = module_name(path).encode()
        found, files = 0, {file for file, source in self._python.items() if stem in source and file != path}
        for file in files:
            if imports.search(self._python[file]):
                found |= self.tests_in(file) if is_test_file(file) else self.importers(file)
        return found

    @cached_property
    def _tests_by_file(self) -> dict[str, Tests]:
        by_file: dict[str, Tests] = defaultdict(int)
        for index, test in enumerate(self.use.tests):
            by_file[test.file] |= 1 << index
        return by_file

    @cached_property
    def _python(self) -> dict[str, bytes]:
        return self.recorded.ending_in((".py",))

    @cached_property
    def _native(self) -> dict[str, bytes]:
        return self.recorded.ending_in(NATIVE_SUFFIXES)


def _is_reused(definition: Function | ast.ClassDef, source: bytes) -> bool:
    name = re.escape(definition.name.encode())
    return bool(re.search(rb"(?<!def )(?<!class )\b%b\b *[(),.]" % name, source))
