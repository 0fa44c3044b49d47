"""Choosing safely with a map of format 1.

Such a map has no snapshot and no probes in test files. It charges a cached value or a fixture's clean-up to
whichever test happened to run the code. So it speaks only for edits inside the functions that it has probed,
and each test file that can reach such a function by a chain of names is chosen too.
"""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from dsci.engine.actions.selection.edits import Edit
from dsci.engine.actions.selection.syntax import UNPARSABLE, bound_names, own_statements, parse
from dsci.engine.actions.selection.use_map import RAN, Tests, UseMap, union
from dsci.engine.actions.selection.versions import CommitFiles


class FirstFormat:
    def __init__(self, use: UseMap, recorded: CommitFiles) -> None:
        self._use, self._recorded = use, recorded

    def users(self, path: str, edit: Edit) -> Tests:
        use = self._use
        if not (edit.is_in_function and path in use.uses.get(RAN, {})):
            return use.everything
        if not (ran := use.users(RAN, path, edit.blocks)):
            return 0
        names = {edit.place.partition(".")[0]}
        while reached := [one for one in self._statements if one[1] & names and not one[2] <= names]:
            names.update(*(bound for _, _, bound in reached))
        files = {file for file, words, _ in self._statements if words & names}
        if any(file.endswith("conftest.py") for file in files):
            return use.everything
        return ran | union(1 << index for index, test in enumerate(use.tests) if test.file in files)

    @cached_property
    def _statements(self) -> list[tuple[str, set[str], set[str]]]:
        """Each statement at the top of a file, with its words and the names that it gives or changes."""
        sources = self._recorded.ending_in((".py",))
        return [(file, *found) for file, source in sources.items() for found in _top_statements(source)]


def _top_statements(source: bytes) -> Iterator[tuple[set[str], set[str]]]:
    lines = source.splitlines()
    with suppress(*UNPARSABLE):
        for statement in own_statements(parse(source)):
            if isinstance(statement, ast.Import | ast.ImportFrom):
                yield from (({one.name}, {one.asname or one.name}) for one in statement.names)
                continue
            decorators = getattr(statement, "decorator_list", [])
            first = min(node.lineno for node in (statement, *decorators))
            text = b"\n".join(lines[first - 1 : statement.end_lineno]).decode(errors="replace")
            words = set(re.findall(r"\w+", text))
            # A decorator, or a statement that gives no name, may put it into a registry.
            registries = {word for one in decorators for word in re.findall(r"\w+", ast.unparse(one))[:1]}
            yield words, (bound_names(statement) or words) | (registries - {"pytest"})
