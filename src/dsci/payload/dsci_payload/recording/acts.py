"""Sees what the start-up does to other packages, which shows in no name of the project.

`torch.set_default_dtype(DTYPE)`, `torch.Tensor.half = patched` and `@atexit.register` are such acts. Every
call whose result is dropped is noted, and every assignment to an attribute or item. The snapshot then keeps
those whose subject is another package's.
"""

from __future__ import annotations

import ast
import re
from typing import Any, Callable

from dsci_payload.recording.probes import last_name, through

CALL, STORE = "call", "store"
# Each statement that ran, by its kind, its spelling such as `os.environ.update`, and its line.
# It has what was called or changed, and the variables from which those were reached.
subjects: dict[tuple[str, str, int], list[Any]] = {}
# In order: such a statement, a place in it, and the value that was handed over there.
handed_over: list[tuple[tuple[str, str, int], str, Any]] = []


def watch_acts(module: ast.Module) -> None:
    _Acts().visit(module)


def acting(statement: tuple[str, str, int], variable: Any, subject: Any) -> Any:
    subjects.setdefault(statement, []).extend((variable, subject))
    handing(statement, "", None)
    return subject


def handing(statement: tuple[str, str, int], place: str, value: Any) -> Any:
    handed_over.append((statement, place, value))
    return value


def decorating(statement: tuple[str, str, int], decorator: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """A decorator that neither wraps nor changes what it decorates can only have told somebody of it."""

    def apply(definition: Any) -> Any:
        before = set(getattr(definition, "__dict__", ()))
        result = decorator(definition)
        if result is None or (result is definition and before == set(getattr(result, "__dict__", ()))):
            acting(statement, None, decorator)
            handing(statement, "@", definition)
        return result

    return apply


class _Acts(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        self.generic_visit(node)
        if not isinstance(call := node.value, ast.Call):
            return node
        is_store = last_name(call) in ("setattr", "delattr") and call.args
        statement = _statement(STORE if is_store else CALL, call.func)
        first = 0
        if is_store and not isinstance(call.args[0], ast.Starred):
            call.args[0], first = _acting(statement, call.args[0]), 1
        else:
            call.func = _acting(statement, call.func)
        for place, argument in list(enumerate(call.args))[first:]:
            call.args[place] = _handing(statement, str(place), argument)
        for keyword in call.keywords:
            keyword.value = _handing(statement, str(keyword.arg), keyword.value)
        return node

    def visit_Assign(self, node: Any) -> Any:
        self.generic_visit(node)
        targets = getattr(node, "targets", None) or [node.target]
        for target in (part for whole in targets for part in getattr(whole, "elts", [whole])):
            if isinstance(target, (ast.Attribute, ast.Subscript)):
                statement = _statement(STORE, target)
                target.value = _acting(statement, target.value)
                if isinstance(target, ast.Subscript):
                    _hand_over_key(statement, target)
                if getattr(node, "value", None):
                    node.value = _handing(statement, type(getattr(node, "op", None)).__name__, node.value)
        return node

    visit_AugAssign = visit_AnnAssign = visit_Delete = visit_Assign

    def visit_FunctionDef(self, node: Any) -> Any:
        self.generic_visit(node)
        node.decorator_list = [
            through("decorating", _statement(CALL, getattr(decorator, "func", decorator)), decorator)
            for decorator in node.decorator_list
        ]
        return node

    visit_AsyncFunctionDef = visit_ClassDef = visit_FunctionDef


def _statement(kind: str, subject: ast.expr) -> ast.expr:
    spelling = ".".join(re.findall(r"(?:id|attr)='(\w+)'", ast.dump(subject)))
    return ast.Tuple([ast.Constant(part) for part in (kind, spelling, subject.lineno)], ast.Load())


def _acting(statement: ast.expr, subject: ast.expr) -> ast.expr:
    first = subject
    while isinstance(first, (ast.Attribute, ast.Subscript, ast.Call)):
        first = first.func if isinstance(first, ast.Call) else first.value
    variable = ast.Name(first.id, ast.Load()) if isinstance(first, ast.Name) else ast.Constant(None)
    return through("acting", statement, variable, subject)


def _handing(statement: ast.expr, place: str, value: ast.expr) -> ast.expr:
    if isinstance(value, ast.Starred):
        value.value = _handing(statement, place, value.value)
        return value
    return through("handing", statement, ast.Constant(place), value)


def _hand_over_key(statement: ast.expr, target: Any) -> None:
    if type(target.slice).__name__ == "Index":  # Python 3.8
        target.slice.value = _handing(statement, "key", target.slice.value)
    elif isinstance(target.slice, ast.expr) and "Slice(" not in ast.dump(target.slice):
        target.slice = _handing(statement, "key", target.slice)
