"""Rewrites a module so that it tells which blocks of statements it runs, and which names it computes.

A tracer would slow torch down too, and never sees the threads in which autograd runs DeepSpeed's hooks.
"""

from __future__ import annotations

import ast
import re
from typing import Any, Iterator

PROBES = "__dsci_probes__"
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
# Functions that look a name up, each with the place of that argument.
_TAKES_A_NAME = {
    **dict.fromkeys(("getattr", "hasattr", "setattr", "delattr", "getattr_static"), 1),
    **dict.fromkeys(("import_module", "__import__", "importorskip", "attrgetter", "methodcaller"), 0),
    "__getattribute__": -1,
}
# What gives all the names of its subject, each with the function of `lookups` that notes it.
_LISTS_NAMES = {
    **dict.fromkeys(("dir", "getmembers", "fields", "signature", "reload"), "listed"),
    **dict.fromkeys(("model_fields", "model_json_schema", "__dataclass_fields__"), "listed"),
    **dict.fromkeys(("vars", "__dict__", "asdict", "astuple"), "dumped"),
}
_NAMESPACES = ("vars", "dir", "globals", "__dict__", "model_fields", "modules")


def bodies(node: ast.AST) -> Iterator[list[ast.stmt]]:
    """The lists of statements directly inside a statement or a module."""
    for part in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
        for name in ("body", "orelse", "finalbody"):
            if statements := getattr(part, name, None):
                yield statements


def block_lines(statements: list[ast.stmt]) -> list[int]:
    """For each statement, the first line of its block. A block ends with a statement that may branch."""
    lines: list[int] = []
    starts_block = True
    for statement in statements:
        lines.append(statement.lineno if starts_block else lines[-1])
        starts_block = any(bodies(statement)) and not isinstance(statement, _DEFINITIONS)
    return lines


def lambda_block(function: ast.Lambda) -> int:
    """Negative, since a block of statements may start on the same line."""
    return -function.lineno


def words_of(text: str) -> list[str]:
    """The names that a string may stand for. A sentence is a message, unless it is JSON or a template."""
    return re.findall(r"[^\W\d]\w*", text) if " " not in text or "{" in text else []


def add_probes(module: ast.Module, file: str) -> None:
    """`file` is the module's path from the root of its project."""
    _Expressions().visit(module)
    _probe_blocks(module)
    lookups = "__import__('dsci_payload.recording.lookups', fromlist=['probes_for'])"
    module.body.insert(
        _preamble(module.body), ast.parse(f"{PROBES} = {lookups}.probes_for({file!r})").body[0]
    )
    ast.fix_missing_locations(module)


def through(function: str, *arguments: ast.expr) -> ast.expr:
    """A call of one of the recorder's functions, which gives its last argument back."""
    return ast.copy_location(ast.Call(_probe(function), list(arguments), []), arguments[-1])


def last_name(node: ast.AST) -> str:
    """`b` for `b`, `a.b` and `a.b()`."""
    node = node.func if isinstance(node, ast.Call) else node
    return getattr(node, "id", "") or getattr(node, "attr", "")


def _probe(name: str) -> ast.expr:
    return ast.Attribute(ast.Name(PROBES, ast.Load()), name, ast.Load())


def _probe_of_block(line: int) -> ast.expr:
    # torch.compile writes the attribute's name into source code.
    return _probe(f"at_{line}".replace("-", "_"))


def _probe_blocks(node: ast.AST) -> None:
    for statements in bodies(node):
        lines = block_lines(statements)
        first_place = _preamble(statements)
        for index, statement in reversed(list(enumerate(statements))):
            _probe_blocks(statement)
            if index == 0 or lines[index] != lines[index - 1]:
                probe = _at_start_of(statement, ast.Expr(_probe_of_block(lines[index])))
                statements.insert(max(index, first_place), probe)


def _at_start_of(statement: ast.stmt, probe: ast.stmt) -> ast.stmt:
    probe.lineno = probe.end_lineno = statement.lineno
    probe.col_offset = probe.end_col_offset = statement.col_offset
    return probe


def _preamble(statements: list[ast.stmt]) -> int:
    """How many statements must stay first: a docstring, and imports from `__future__`."""
    for index, statement in enumerate(statements):
        is_docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
        if not (is_docstring or (isinstance(statement, ast.ImportFrom) and statement.module == "__future__")):
            return index
    return len(statements)


class _Expressions(ast.NodeTransformer):
    def __init__(self) -> None:
        # Namespaces of which only one name is asked, as in `vars(a)[b]`. They are not listed.
        self._asked: set[ast.AST] = set()

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        self.generic_visit(node)
        node.body = ast.BoolOp(ast.Or(), [_probe_of_block(lambda_block(node)), node.body])
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        function, arguments = last_name(node), node.args
        if function in ("get", "pop", "setdefault") and arguments:
            arguments[0] = self._asking(getattr(node.func, "value", node), arguments[0])
        self._asked.add(node.func)
        self.generic_visit(node)
        # As in `reduce(getattr, path, root)` and `json.dumps(config, default=vars)`.
        if function in ("reduce", "map", "partial") and arguments:
            arguments[0] = _passed_on(arguments[0])
        for keyword in node.keywords:
            keyword.value = _passed_on(keyword.value) if keyword.arg in ("default", "key") else keyword.value
        place = _TAKES_A_NAME.get(function, len(arguments))
        if arguments[place:] and not any(isinstance(one, ast.Starred) for one in arguments):
            arguments[place] = _named(arguments[place])
        elif function in _LISTS_NAMES and node not in self._asked:
            if arguments and not isinstance(arguments[0], ast.Starred):
                arguments[0] = through(_LISTS_NAMES[function], arguments[0])
            elif function == "model_json_schema" and isinstance(node.func, ast.Attribute):
                node.func.value = through("listed", node.func.value)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        is_listing = node.attr.startswith(("__", "model_")) and node.attr in _LISTS_NAMES
        if is_listing and node not in self._asked and not _is_own_field_table(node):
            node.value = through(_LISTS_NAMES[node.attr], node.value)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        key: Any = node.slice
        if type(key).__name__ == "Index":  # Python 3.8
            key.value = self._asking(node.value, key.value)
        elif not isinstance(key, (ast.Slice, ast.Tuple)):
            node.slice = self._asking(node.value, key)
        return self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        if isinstance(node.ops[0], (ast.In, ast.NotIn)):
            node.left = self._asking(node.comparators[0], node.left)
        return self.generic_visit(node)

    def _asking(self, namespace: ast.AST, key: ast.expr) -> ast.expr:
        if last_name(namespace) not in _NAMESPACES or isinstance(key, ast.Starred):
            return key
        self._asked.add(namespace)
        return _named(key)


def _named(name: ast.expr) -> ast.expr:
    return name if isinstance(name, ast.Constant) else through("named", name)


def _passed_on(function: ast.expr) -> ast.expr:
    is_lookup = isinstance(function, ast.Name) and function.id in ("getattr", "vars")
    return through("passed_on", function) if is_lookup else function


def _is_own_field_table(node: ast.Attribute) -> bool:
    """Each of DeepSpeed's configuration classes looks through its table for deprecated fields."""
    owner = node.value
    is_type_of = isinstance(owner, ast.Call) and last_name(owner) == "type" and len(owner.args) == 1
    subject = owner.args[0] if isinstance(owner, ast.Call) and is_type_of else owner
    return node.attr == "model_fields" and last_name(subject) == "self"
