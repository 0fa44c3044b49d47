"""Questions about Python source, in terms of the blocks that the probes report."""

import ast
import warnings
from collections.abc import Iterator
from functools import lru_cache
from pathlib import PurePosixPath

from dsci.engine.actions.selection.from_payload import block_lines, bodies

Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = Function | ast.ClassDef
UNPARSABLE = (SyntaxError, ValueError, RecursionError)


@lru_cache(maxsize=64)
def parse(source: bytes) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(source)


def check_compiles(source: bytes) -> None:
    """Some errors, such as a `break` outside a loop, only show after parsing."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        compile(parse(source), "", "exec", dont_inherit=True)


def module_name(path: str) -> str:
    """The last part of the name by which a file is imported."""
    file = PurePosixPath(path)
    return file.parent.name if file.stem == "__init__" else file.stem


def header(node: ast.AST) -> Iterator[ast.AST]:
    """A statement's own nodes, without the statements inside it."""
    waiting = [node]
    while waiting:
        yield (node := waiting.pop())
        waiting += (child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.stmt))


def outline(node: object) -> object:
    """What two statements share if only the statements inside them differ."""
    if isinstance(node, list):
        return tuple(outline(child) for child in node if not isinstance(child, ast.stmt))
    if isinstance(node, ast.AST):
        return type(node), *(outline(value) for _, value in ast.iter_fields(node))
    # 1, 1.0 and True are equal, but are not the same code.
    return repr(node)


def statements_in(node: ast.AST) -> Iterator[tuple[ast.stmt, int]]:
    """Every statement inside, at any depth, with the line of its block."""
    for statements in bodies(node):
        for statement, block in zip(statements, block_lines(statements), strict=True):
            yield statement, block
            yield from statements_in(statement)


def own_statements(node: ast.AST) -> Iterator[ast.stmt]:
    """The statements of one scope, without those inside its functions and classes."""
    for statements in bodies(node):
        for statement in statements:
            yield statement
            if not isinstance(statement, Definition):
                yield from own_statements(statement)


def first_block(function: Function) -> int:
    return function.body[0].lineno


def bound_names(statement: ast.stmt) -> set[str]:
    """The variables that a statement's own nodes set."""
    names = {statement.name} if isinstance(statement, Definition) else set()
    for node in header(statement):
        match node:
            case ast.Name(id=name, ctx=ast.Store() | ast.Del()):
                names.add(name)
            case ast.ExceptHandler(name=str(name)) | ast.MatchAs(name=str(name)):
                names.add(name)
            case ast.alias(name=name, asname=asname):
                names.add(asname or name.partition(".")[0])
    return names


def does_nothing(statement: ast.stmt) -> bool:
    is_docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return is_docstring or isinstance(statement, ast.Pass)
