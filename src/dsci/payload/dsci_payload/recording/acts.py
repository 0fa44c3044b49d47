"""Sees what the start-up does to other packages, which shows in no name of the project.

`torch.set_default_dtype(DTYPE)`, `torch.Tensor.half = patched` and `@atexit.register` are such acts.
"""

from __future__ import annotations

import ast
from typing import Any, Callable

from dsci_payload.recording.probes import last_name, through

# Each has the statement's text, the value that the statement starts from, and one value that it hands over.
seen: list[tuple[str, Any, Any]] = []


def watch_acts(module: ast.Module) -> None:
    _Acts().visit(module)


def acting(text: str, subject: Any, value: Any) -> Any:
    seen.append((text, subject, value))
    return value


def decorating(text: str, decorator: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """A decorator that neither wraps nor changes what it decorates can only have told somebody of it."""

    def apply(definition: Any) -> Any:
        before = set(getattr(definition, "__dict__", {}))
        result = decorator(definition)
        if result is None or (result is definition and before == getattr(result, "__dict__", {}).keys()):
            seen.append((text, decorator, definition))
        return result

    return apply


class _Acts(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> Any:
        self.generic_visit(node)
        if not isinstance(call := node.value, ast.Call):
            return node
        is_store = last_name(call) in ("setattr", "delattr") and call.args
        if (subject := _first_variable(call.args[0] if is_store else call.func)) is None:
            return node
        text = ast.dump(call.func)
        holders: list[Any] = [*call.keywords, *(one for one in call.args if isinstance(one, ast.Starred))]
        for holder in holders:
            holder.value = _acting(f"{text} {getattr(holder, 'arg', '')}", subject, holder.value)
        call.args = [
            one if isinstance(one, ast.Starred) else _acting(text, subject, one) for one in call.args
        ]
        return node if call.args or call.keywords else [_mention(text, subject, node), node]

    def visit_Assign(self, node: Any) -> Any:
        self.generic_visit(node)
        for target in _stores(node):
            if node.value and (subject := _first_variable(target)):
                node.value = _acting(ast.dump(target), subject, node.value)
        return node

    visit_AugAssign = visit_AnnAssign = visit_Assign

    def visit_Delete(self, node: ast.Delete) -> Any:
        subjects = ((target, _first_variable(target)) for target in _stores(node))
        return [*(_mention(ast.dump(target), subject, node) for target, subject in subjects if subject), node]

    def visit_FunctionDef(self, node: Any) -> Any:
        self.generic_visit(node)
        node.decorator_list = [
            through("decorating", ast.Constant(ast.dump(decorator)), decorator)
            for decorator in node.decorator_list
        ]
        return node

    visit_AsyncFunctionDef = visit_ClassDef = visit_FunctionDef


def _stores(statement: Any) -> list[ast.expr]:
    """The attributes and items that a statement sets or deletes."""
    targets = getattr(statement, "targets", None) or [statement.target]
    parts = (part for target in targets for part in getattr(target, "elts", [target]))
    return [part for part in parts if isinstance(part, (ast.Attribute, ast.Subscript))]


def _first_variable(node: ast.expr) -> ast.Name | None:
    """`a` in `a.b(c)[d]`."""
    while isinstance(node, (ast.Attribute, ast.Subscript, ast.Call)):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node if isinstance(node, ast.Name) else None


def _acting(text: str, subject: ast.Name, value: ast.expr) -> ast.expr:
    return through("acting", ast.Constant(text), ast.Name(subject.id, ast.Load()), value)


def _mention(text: str, subject: ast.Name, statement: ast.stmt) -> ast.stmt:
    """For a statement that hands nothing over."""
    nothing = ast.copy_location(ast.Constant(None), statement)
    return ast.copy_location(ast.Expr(_acting(text, subject, nothing)), statement)
