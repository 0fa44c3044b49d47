"""The tests that each changed file can affect."""

import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from dsci.engine.actions.selection.edits import Edit, find_edits, is_declaration
from dsci.engine.actions.selection.lookup import Lookup, is_test_file, module_name
from dsci.engine.actions.selection.syntax import is_used_outside_itself, lines_with, own_statements, parse
from dsci.engine.actions.selection.use_map import READ, Tests, members, union
from dsci.engine.actions.selection.versions import Version
from dsci.engine.prepare.sources.tree import NATIVE_SUFFIXES

# They decide what is installed, or how pytest runs.
_SETUP = re.compile(
    r"(requirements|\.dsci)/.*|setup\.(py|cfg)|pyproject\.toml|MANIFEST\.in|(.*/)?(\.?pytest|tox)\.ini"
)
# These matter only to a test that opens them.
_PROSE_AND_TOOLS = re.compile(
    r".*\.(md|rst)|(docs|blogs|examples|docker|azure|release|scripts|ci|benchmarks)/.*|\.[^/]*(/.*)?"
    r"|LICENSE|CODEOWNERS|noxfile\.py|tasks\.py"
)


@dataclass(frozen=True)
class Effect:
    file: str
    # The function or class, if the change is in one.
    place: str
    line: int = field(compare=False)
    tests: Tests
    # How the tests depend on it, as in "changed, and runs on import".
    how: str = "changed"
    # If no test passes through it, a reviewer should know.
    is_code: bool = True
    may_break_import: bool = False

    @property
    def where(self) -> str:
        line = f":{self.line}" if self.line else ""
        return f"{self.file}{line} ({self.place})" if self.place else f"{self.file}{line}"


class Changes:
    """What differs between a map's commit and another version."""

    def __init__(self, lookup: Lookup, version: Version) -> None:
        self._lookup = lookup
        self._use = lookup.use
        paths = version.differs_from(lookup.recorded.id) | set(self._use.origin.edited)
        self._old, self._new = lookup.recorded.read(paths), version.read(paths)
        # One that neither version holds is a submodule.
        self._paths = {
            path
            for path in paths
            if self._old.get(path, 0) != self._new.get(path, 1) or path in self._use.origin.edited
        }

    def effects(self, known: "Changes | None" = None) -> Iterator[Effect]:
        """Leaves out the files that are the same in `known`."""
        for path in sorted(self._paths):
            if not (known and path in known._paths and known._new.get(path) == self._new.get(path)):
                yield from self._of_file(path)

    def _of_file(self, path: str) -> Iterator[Effect]:
        use, lookup = self._use, self._lookup
        readers = use.users(READ, path)
        if _SETUP.fullmatch(path):
            yield Effect(path, "", 0, use.everything, "changed what is installed or how pytest runs", False)
        elif path.endswith(NATIVE_SUFFIXES):
            yield Effect(path, "", 0, readers | lookup.users_of_native(path, self._new), "is in an op")
        elif _PROSE_AND_TOOLS.fullmatch(path) and not (readers or lookup.importers(path)):
            if path in self._old and path not in self._new:
                # setup.py opens README.md, so the job must at least build.
                yield Effect(path, "", 0, 0, "was deleted", False)
            return
        elif readers:
            yield Effect(path, "", 0, readers, "changed, and is read", False)
        elif not path.endswith(".py"):
            yield Effect(path, "", 0, use.everything, "changed, and nothing shows who needs it", False)
        if path.endswith(".py") and not _SETUP.fullmatch(path):
            yield from self._of_python(path)

    def _of_python(self, path: str) -> Iterator[Effect]:
        importers = self._lookup.importers(path)
        is_code = not path.startswith("tests/")
        if path in self._use.origin.edited:
            yield Effect(path, "", 0, importers, "had uncommitted edits when the map was recorded", is_code)
            return
        if path not in self._new:
            yield Effect(path, "", 0, importers, "was deleted", False)
            return
        try:
            edits = find_edits(self._old.get(path, b""), self._new[path], path.endswith("__init__.py"))
            _check_compiles(self._new[path])
        except (SyntaxError, ValueError, RecursionError):
            yield Effect(path, "", 0, importers, "cannot be parsed", is_code)
            return
        if edits and PurePosixPath(path).name == "conftest.py":
            yield Effect(path, "", 0, importers, is_code=False)
        elif edits and "op_builder" in PurePosixPath(path).parts:
            # setup.py runs the builders too, and nothing records that.
            yield Effect(path, "", 0, importers, "builds ops")
        elif path not in self._old:
            yield self._of_new_file(path, is_code)
        else:
            yield from (self._of_edit(path, edit, is_code) for edit in edits)

    def _of_new_file(self, path: str, is_code: bool) -> Effect:
        is_used = self._is_named_in_the_change(rf"\b{re.escape(module_name(path))}\b", skip=path)
        acts = not all(map(is_declaration, own_statements(parse(self._new[path]))))
        if is_used and acts and is_code:
            return Effect(path, "", 0, self._use.everything, "is new, and acts on import", False)
        return Effect(path, "", 0, self._lookup.importers(path), "is new", is_code and not is_used)

    def _of_edit(self, path: str, edit: Edit, is_code: bool) -> Effect:
        is_called = bool(edit.added) and self._is_called_in_the_change(edit.added, is_code)
        if is_test_file(path) and edit.added.lower().startswith("test"):
            # It may take the place of an inherited test, or of one with the same name.
            tests = self._lookup.tests_named(path, edit.added)
        elif is_called and not self._lookup.is_named(edit.added):
            # It is there for code that is itself changed.
            tests = 0
        else:
            tests = self._users(path, edit)
        if edit.on_import and not tests and (edit.added == "" or is_called):
            is_code = False
        how = "runs on import" if tests == self._use.everything else "changed"
        return Effect(path, edit.place, edit.line, tests, how, is_code, edit.on_import)

    def _users(self, path: str, edit: Edit) -> Tests:
        lookup, changed = self._lookup, self._paths
        tests = lookup.users_of_blocks(path, edit.blocks)
        tests |= union(lookup.users_of_name(name, changed) for name in edit.names)
        for name in edit.passed_on:
            tests |= lookup.users_of_name(name, changed, "" if lookup.is_starred(path) else module_name(path))
        if edit.owner:
            tests |= lookup.users_of_name(edit.owner, changed) & lookup.users_of_name(edit.added, changed)
        return tests

    def _is_called_in_the_change(self, name: str, by_the_package: bool) -> bool:
        """A function of the same name does not count: it may only pass a library's call on to its base."""
        for path, source in self._new.items():
            if path.endswith(".py") and not (by_the_package and path.startswith("tests/")):
                with suppress(SyntaxError, ValueError):
                    if any(is_used_outside_itself(name, source, line) for line in lines_with(name, source)):
                        return True
        return False

    def _is_named_in_the_change(self, pattern: str, skip: str = "") -> bool:
        sources = (text for path, text in self._new.items() if path.endswith(".py") and path != skip)
        return any(re.search(pattern.encode(), source) for source in sources)


def import_check(lookup: Lookup, path: str) -> Tests:
    """The quickest passing test that imports a file."""
    tests = lookup.use.tests
    importers = members(lookup.importers(path))
    quickest = min(importers, key=lambda i: (tests[i].outcome != "passed", tests[i].seconds), default=None)
    return 0 if quickest is None else 1 << quickest


def _check_compiles(source: bytes) -> None:
    """Some errors, such as a `break` outside a loop, only show after parsing."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        compile(parse(source), "", "exec", dont_inherit=True)
