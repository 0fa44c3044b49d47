"""Comparing two versions of a Python file, to find the blocks of the old one whose users may notice."""

import ast
import re
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher

from dsci.engine.actions.selection.syntax import (
    Definition,
    Function,
    Import,
    block_lines,
    bound_names,
    decorator_names,
    does_nothing,
    entry,
    first_line,
    header,
    is_compiled,
    is_only_wrapped,
    lines_with,
    method_entries,
    outline,
    own_statements,
    parse,
    statements_at,
    statements_in,
)

# Stands for the import of a file, which has no block if it is empty.
IMPORT = 0
# Python and pytest look these up without anybody's naming them.
_MAGIC = re.compile(r"__\w+__|pytest\w*|(setup|teardown)_?(module|function)?|\*", re.IGNORECASE)
_MAKES_A_VALUE = re.compile(
    r"getLogger|TypeVar|namedtuple|object|frozenset|set|dict|list|tuple|int|float|len|range|hasattr|getenv"
)


@dataclass(frozen=True)
class Edit:
    # The function or class that it is in. Empty at the top of the file.
    place: str
    # In the new version.
    line: int = field(compare=False)
    blocks: frozenset[int] = frozenset()
    # Code in any file that uses one of these names may notice too.
    names: frozenset[str] = frozenset()
    # So may code that takes one of these from this module.
    passed_on: frozenset[str] = frozenset()
    # It runs when the file is imported, so it can make the import fail.
    on_import: bool = False
    # The name of a new function, method or class.
    added: str = ""
    # The class of a new method, if only users of the method's name can reach it without running the class.
    owner: str = ""


@dataclass(frozen=True)
class _Scope:
    place: str = ""
    on_import: bool = True
    # The old class whose body this is.
    owner: ast.ClassDef | None = None
    # Inside a `try`, where a failing import would change a flag instead of showing.
    is_guarded: bool = False

    def inside(self, definition: Definition) -> "_Scope":
        place = f"{self.place}.{definition.name}".lstrip(".")
        if isinstance(definition, ast.ClassDef):
            return _Scope(place, self.on_import, definition)
        return _Scope(place, on_import=False)


@dataclass(frozen=True)
class _Entry:
    statement: ast.stmt
    block: int
    # Equal for two versions of one statement.
    key: object


def find_edits(old: bytes, new: bytes, is_package: bool = False) -> list[Edit]:
    """Comments, docstrings and layout are no edits. Raises SyntaxError or ValueError for broken source."""
    return list(_Comparison(old, new, is_package).edits())


class _Comparison:
    def __init__(self, old: bytes, new: bytes, is_package: bool) -> None:
        self._is_package = is_package
        self._old, self._new = parse(old), parse(new)
        self._old_source = old
        self._old_lines, self._new_lines = old.splitlines(), new.splitlines()

    def edits(self) -> Iterator[Edit]:
        return self._lists(self._old.body, self._new.body, _Scope(), IMPORT)

    def _lists(self, old: list[ast.stmt], new: list[ast.stmt], scope: _Scope, outer: int) -> Iterator[Edit]:
        """`outer` is a block that ran whenever this list was reached."""
        before, after = _entries(old), _entries(new)
        start = old[0].lineno if old else outer
        matcher = SequenceMatcher(None, [one.key for one in before], [one.key for one in after], False)
        pairs: list[tuple[_Entry, _Entry]] = []
        removed: list[tuple[_Entry, int]] = []
        added: list[_Entry] = []
        for tag, old_from, old_to, new_from, new_to in matcher.get_opcodes():
            if tag == "equal":
                pairs += zip(before[old_from:old_to], after[new_from:new_to], strict=True)
                continue
            line = after[min(new_from, len(after) - 1)].statement.lineno if after else start
            removed += [(one, line) for one in before[old_from:old_to]]
            # Whoever reaches the place of a new statement ran the block that goes on there.
            block = before[min(old_from, len(before) - 1)].block if old_from else start
            added += [replace(one, block=block) for one in after[new_from:new_to]]
        if scope.on_import:
            for was, now in _take_moved(removed, added):
                pairs.append((was, now))
                yield _move(was, now, before, scope)
        for gone, line in removed:
            yield self._removal(gone, line, scope)
        for fresh in added:
            yield self._addition(fresh, scope)
        for was, now in pairs:
            if self._text(was.statement, self._old_lines) != self._text(now.statement, self._new_lines):
                yield from self._versions(was, now.statement, scope)

    def _versions(self, was: _Entry, new: ast.stmt, scope: _Scope) -> Iterator[Edit]:
        old = was.statement
        if isinstance(old, Function) and isinstance(new, Function):
            yield from self._functions(old, new, was.block, scope)
        elif isinstance(old, ast.ClassDef) and isinstance(new, ast.ClassDef):
            if outline(old) != outline(new):
                yield Edit(scope.inside(old).place, new.lineno, frozenset({was.block}))
            yield from self._lists(old.body, new.body, scope.inside(old), was.block)
        else:
            scope = replace(scope, is_guarded=scope.is_guarded or isinstance(old, ast.Try))
            for old_body, new_body in zip(_branches(old), _branches(new), strict=True):
                yield from self._lists(old_body, new_body, scope, was.block)

    def _functions(self, old: Function, new: Function, block: int, scope: _Scope) -> Iterator[Edit]:
        inner = scope.inside(old)
        edits = list(self._lists(old.body, new.body, inner, entry(old)))
        if outline(old) != outline(new):
            same_decorators = outline(old.decorator_list) == outline(new.decorator_list)
            stays_inside = scope.on_import and (
                same_decorators or (is_only_wrapped(old) and is_only_wrapped(new))
            )
            blocks = frozenset({entry(old)} if stays_inside else {entry(old), block})
            # A method that becomes a property runs for those who only looked at it.
            names = frozenset({old.name} if _is_property(old) != _is_property(new) else ())
            edits.append(Edit(inner.place, new.lineno, blocks, names, on_import=scope.on_import))
        elif edits and _nature(old, new) != _nature(new, old):
            edits.append(Edit(inner.place, new.lineno, frozenset({entry(old)})))
        compiled = self._compiled_with(old) if edits else frozenset()
        return (replace(edit, names=edit.names | compiled) for edit in edits)

    def _compiled_with(self, function: Function) -> frozenset[str]:
        """The compiled functions that this one is, or is called by."""
        return frozenset(
            other.name
            for other in (function, *own_statements(self._old))
            if isinstance(other, Function)
            and is_compiled(other)
            and (other is function or _uses(other, {function.name}))
        )

    def _removal(self, gone: _Entry, line: int, scope: _Scope) -> Edit:
        statement = gone.statement
        names = frozenset(_only_binds(statement, scope))
        is_rebound = not scope.owner and names & _module_names(self._new)
        if not names or is_rebound or self._may_register(statement, self._new):
            return Edit(scope.place, line, frozenset({gone.block}))
        if isinstance(statement, Import):
            blocks = frozenset({gone.block} if _uses(self._new, names) else ())
            return Edit(scope.place, line, blocks, passed_on=names, on_import=True)
        inner = (statement, *(inner for inner, _ in statements_in(statement)))
        blocks = frozenset(entry(function) for function in inner if isinstance(function, Function))
        place = scope.inside(statement).place if isinstance(statement, Definition) else scope.place
        return Edit(place, line, blocks, names, on_import=True)

    def _addition(self, fresh: _Entry, scope: _Scope) -> Edit:
        statement = fresh.statement
        names = frozenset(_only_binds(statement, scope))
        is_rebound = not scope.owner and names & _module_names(self._old)
        if not names or is_rebound or self._may_register(statement, self._old):
            return Edit(scope.place, statement.lineno, frozenset({fresh.block}))
        edit = Edit(scope.place, statement.lineno, on_import=True)
        if isinstance(statement, Definition):
            edit = replace(edit, place=scope.inside(statement).place, added=statement.name)
        if scope.owner:
            # It may override a method, for any user of the class.
            edit = replace(edit, blocks=frozenset(method_entries(scope.owner)))
            if any(isinstance(one, Function) and one.name == "__init__" for one in scope.owner.body):
                return replace(edit, owner=scope.owner.name)
            return replace(edit, names=frozenset({scope.owner.name}))
        # It may hide a builtin, or what an `import *` brought.
        blocks = {block for name in names for block in self._blocks_using(name)}
        return replace(
            edit, blocks=frozenset(blocks), passed_on=names if _is_exported(statement) else frozenset()
        )

    def _may_register(self, statement: ast.stmt, other: ast.Module) -> bool:
        """A package imports some modules only so that they register what they define."""
        module = _imported_module(statement)
        return (
            self._is_package and bool(module) and module not in map(_imported_module, own_statements(other))
        )

    def _blocks_using(self, name: str) -> Iterator[int]:
        lines = lines_with(name, self._old_source)
        return (block for old, block in statements_at(self._old, lines) if name in _variables(old))

    @staticmethod
    def _text(statement: ast.stmt, lines: list[bytes]) -> list[bytes]:
        return lines[first_line(statement) - 1 : statement.end_lineno]


def _entries(statements: list[ast.stmt]) -> list[_Entry]:
    """An import of several names is one entry for each."""
    entries = []
    for statement, block in zip(statements, block_lines(statements), strict=True):
        if isinstance(statement, Definition):
            entries.append(_Entry(statement, block, (type(statement), statement.name)))
        elif isinstance(statement, Import):
            for alias in statement.names:
                single = copy(statement)
                single.names = [alias]
                entries.append(_Entry(single, block, outline(single)))
        elif not does_nothing(statement):
            entries.append(_Entry(statement, block, outline(statement)))
    return entries


def _branches(statement: ast.stmt) -> list[list[ast.stmt]]:
    """Unlike `bodies`, this keeps the place of a missing `else`."""
    parts = (statement, *getattr(statement, "handlers", ()), *getattr(statement, "cases", ()))
    return [getattr(part, name, []) for part in parts for name in ("body", "orelse", "finalbody")]


def _take_moved(removed: list[tuple[_Entry, int]], added: list[_Entry]) -> list[tuple[_Entry, _Entry]]:
    """Imports and definitions may change their order."""
    pairs = []
    for gone, line in list(removed):
        same = [fresh for fresh in added if fresh.key == gone.key]
        if same and isinstance(gone.statement, Import | Definition):
            pairs.append((gone, same[0]))
            removed.remove((gone, line))
            added.remove(same[0])
    return pairs


def _move(was: _Entry, now: _Entry, siblings: list[_Entry], scope: _Scope) -> Edit:
    """The order matters if the import then fails, or if another statement binds the same name."""
    names = _only_binds(was.statement, scope)
    has_twin = any(one is not was and names & bound_names(one.statement) for one in siblings)
    blocks = frozenset({was.block} if has_twin or not names else ())
    return Edit(scope.place, now.statement.lineno, blocks, on_import=True)


def _imported_module(statement: ast.stmt) -> str:
    match statement:
        case ast.ImportFrom(module=str(module)):
            return module
        case ast.ImportFrom(names=aliases) | ast.Import(names=aliases):
            return aliases[0].name
    return ""


def _only_binds(statement: ast.stmt, scope: _Scope) -> set[str]:
    """The names that a statement binds on import, if only those who use them can notice. Else none."""
    if not scope.on_import or scope.is_guarded or (scope.owner and not isinstance(statement, Function)):
        return set()
    names: set[str] = set()
    for part in (statement, *(() if isinstance(statement, Definition) else own_statements(statement))):
        if not is_declaration(part):
            return set()
        names |= bound_names(part)
    return set() if any(map(_MAGIC.fullmatch, names)) else names


def is_declaration(statement: ast.stmt) -> bool:
    """Whether a statement of a module leaves other modules as they are."""
    if isinstance(statement, Definition):
        return is_only_wrapped(statement)
    called = (ast.unparse(node.func) for node in header(statement) if isinstance(node, ast.Call))
    if not all(_MAKES_A_VALUE.fullmatch(name.rpartition(".")[2]) for name in called):
        return False
    match statement:
        case ast.Assign(targets=targets):
            return all(isinstance(target, ast.Name) for target in targets)
        case ast.AnnAssign(target=target):
            return isinstance(target, ast.Name)
        case ast.ImportFrom(module="__future__"):
            return False
    return isinstance(statement, Import | ast.If | ast.Try) or does_nothing(statement)


def _is_property(function: Function) -> bool:
    return any("property" in name for name in decorator_names(function))


def _is_exported(statement: ast.stmt) -> bool:
    return isinstance(statement, Definition | ast.Assign | ast.AnnAssign)


def _module_names(module: ast.Module) -> set[str]:
    return {name for statement in own_statements(module) for name in bound_names(statement)}


def _variables(statement: ast.stmt) -> set[str]:
    return {node.id for node in header(statement) if isinstance(node, ast.Name)}


def _uses(node: ast.AST, names: set[str] | frozenset[str]) -> bool:
    return any(isinstance(inner, ast.Name) and inner.id in names for inner in ast.walk(node))


def _nature(function: Function, other: Function) -> object:
    """What a statement changes for all callers, even in a branch that none of them takes."""
    statements = list(own_statements(function))
    nodes = [node for statement in statements for node in header(statement)]
    shared = _read_variables(function) & _read_variables(other)
    arguments = {node.arg for node in header(function) if isinstance(node, ast.arg)}
    return (
        any(isinstance(node, ast.Yield | ast.YieldFrom) for node in nodes),
        {name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}
        & shared,
        arguments.union(*map(bound_names, statements)) & shared,
    )


def _read_variables(function: Function) -> set[str]:
    return {node.id for node in ast.walk(function) if isinstance(node, ast.Name)}
