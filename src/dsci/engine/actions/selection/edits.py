"""Comparing two versions of a Python file, to find the blocks of the old one at which they part.

This does not ask what an edit means. Whoever ran such a block, a test or the start-up, may notice it.
"""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import SequenceMatcher

from dsci.engine.actions.selection.from_payload import block_lines, lambda_block
from dsci.engine.actions.selection.syntax import (
    Definition,
    Function,
    bound_names,
    does_nothing,
    first_block,
    header,
    outline,
    own_statements,
    parse,
    statements_in,
)

# Stands for the import of a file, which has no block if it is empty.
IMPORT = 0


@dataclass(frozen=True)
class Edit:
    # The function or class that it is in. Empty at the top of the file.
    place: str
    # In the new version.
    line: int = field(compare=False)
    blocks: frozenset[int]
    is_in_function: bool
    # The name of a new function or class.
    added: str = ""
    # The first block of the function that it is in.
    entry: int = field(default=0, compare=False)
    # What it binds or unbinds, outside a function.
    names: frozenset[str] = field(default=frozenset(), compare=False)


@dataclass(frozen=True)
class _Scope:
    place: str = ""
    # The first block of the innermost function. 0 outside functions.
    entry: int = 0

    def inside(self, definition: Definition) -> "_Scope":
        place = f"{self.place}.{definition.name}".lstrip(".")
        return _Scope(place, first_block(definition) if isinstance(definition, Function) else self.entry)

    def edit(self, line: int, blocks: set[int], statement: ast.stmt | None = None, added: str = "") -> Edit:
        names = frozenset(bound_names(statement) if statement and not self.entry else ())
        return Edit(self.place, line, frozenset(blocks), bool(self.entry), added, self.entry, names)


def find_edits(old: bytes, new: bytes) -> list[Edit]:
    """Comments, docstrings and layout are no edits. Raises SyntaxError or ValueError for broken source."""
    return list(_in_lists(parse(old).body, parse(new).body, _Scope(), IMPORT))


def docstrings_differ(old: bytes, new: bytes) -> bool:
    before, after = _docstrings(parse(old)), _docstrings(parse(new))
    return any(after.get(place, texts) != texts for place, texts in before.items())


def _in_lists(old: list[ast.stmt], new: list[ast.stmt], scope: _Scope, outer: int) -> Iterator[Edit]:
    """`outer` is a block that ran whenever this list was reached."""
    before = [pair for pair in zip(old, block_lines(old), strict=True) if not does_nothing(pair[0])]
    after = [statement for statement in new if not does_nothing(statement)]
    start = old[0].lineno if old else outer
    matcher = SequenceMatcher(None, [_key(was) for was, _ in before], list(map(_key, after)), autojunk=False)
    for tag, old_from, old_to, new_from, new_to in matcher.get_opcodes():
        if tag == "equal":
            for (was, block), now in zip(before[old_from:old_to], after[new_from:new_to], strict=True):
                yield from _in_versions(was, now, scope, block)
            continue
        line = after[min(new_from, len(after) - 1)].lineno if after else start
        for gone, block in before[old_from:old_to]:
            inner = {inner for _, inner in statements_in(gone)} | _lambdas(ast.walk(gone))
            yield scope.edit(line, {block, *inner}, gone)
        # Whoever reaches the place of a new statement ran the block that goes on there.
        block = before[min(old_from, len(before) - 1)][1] if old_from else start
        for fresh in after[new_from:new_to]:
            yield scope.edit(
                fresh.lineno, {block}, fresh, fresh.name if isinstance(fresh, Definition) else ""
            )


def _in_versions(old: ast.stmt, new: ast.stmt, scope: _Scope, block: int) -> Iterator[Edit]:
    """Two versions of one statement, which is in `block`."""
    inner = scope.inside(old) if isinstance(old, Definition) else scope
    edits = [
        edit
        for old_body, new_body in zip(_branches(old), _branches(new), strict=True)
        for edit in _in_lists(old_body, new_body, inner, block)
    ]
    yield from edits
    if isinstance(old, Function) and isinstance(new, Function):
        if outline(old) != outline(new) or (edits and _is_generator(old) != _is_generator(new)):
            yield inner.edit(new.lineno, {block, first_block(old), *_lambdas(header(old))})
        elif edits and _variable_scopes(old, new) != _variable_scopes(new, old):
            yield inner.edit(new.lineno, {first_block(old)})
    elif isinstance(old, ast.ClassDef) and outline(old) != outline(new):
        yield inner.edit(new.lineno, {block, *_lambdas(header(old))})


def _key(statement: ast.stmt) -> object:
    """Equal for two versions of one statement."""
    return (type(statement), statement.name) if isinstance(statement, Definition) else outline(statement)


def _branches(statement: ast.stmt) -> list[list[ast.stmt]]:
    """Unlike `bodies`, this keeps the place of a missing `else`."""
    parts = (statement, *getattr(statement, "handlers", ()), *getattr(statement, "cases", ()))
    return [getattr(part, name, []) for part in parts for name in ("body", "orelse", "finalbody")]


def _lambdas(nodes: Iterator[ast.AST]) -> set[int]:
    return {lambda_block(node) for node in nodes if isinstance(node, ast.Lambda)}


def _is_generator(function: Function) -> bool:
    nodes = (node for statement in own_statements(function) for node in header(statement))
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in nodes)


def _variable_scopes(function: Function, other: Function) -> tuple[set[str], set[str]]:
    """Setting a variable makes it local for all callers, even in a branch that none of them takes."""
    statements = list(own_statements(function))
    outer = {name for one in statements if isinstance(one, ast.Global | ast.Nonlocal) for name in one.names}
    arguments = {node.arg for node in header(function) if isinstance(node, ast.arg)}
    shared = _variables(function) & _variables(other)
    return outer & shared, arguments.union(*map(bound_names, statements)) & shared


def _variables(function: Function) -> set[str]:
    return {node.id for node in ast.walk(function) if isinstance(node, ast.Name)}


def _docstrings(module: ast.Module) -> dict[str, list[str | None]]:
    found: dict[str, list[str | None]] = {"": [ast.get_docstring(module, clean=False)]}
    for statement, _ in statements_in(module):
        if isinstance(statement, Definition):
            found.setdefault(statement.name, []).append(ast.get_docstring(statement, clean=False))
    return found
