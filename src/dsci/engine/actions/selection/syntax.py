"""Questions about Python source, in terms of the blocks that the probes report."""

import ast
import re
import warnings
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

# The type checker knows the payload by the name that the job's Python uses.
if TYPE_CHECKING:
    from dsci_payload.recording.probes import block_lines, bodies
else:
    from dsci.payload.dsci_payload.recording.probes import block_lines, bodies

__all__ = ["block_lines", "bodies"]

Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = Function | ast.ClassDef
Import = ast.Import | ast.ImportFrom
_ANNOTATIONS = ("annotation", "returns")
# These only wrap or mark what they decorate. Any other may register it somewhere.
_WRAPPERS = re.compile(
    r"property|setter|staticmethod|classmethod|cached_property|lru_cache|cache|wraps|contextmanager|dataclass"
    r"|no_grad|instrument_w_nvtx|timed_op|disable|jit|autotune"
)
_COMPILERS = re.compile(r"jit|script")


@lru_cache(maxsize=256)
def parse(source: bytes) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(source)


def lines_with(word: str, source: bytes) -> list[int]:
    pattern = re.compile(rb"\b%b\b" % re.escape(word.encode()))
    if word.encode() not in source:
        return []
    return [number for number, text in enumerate(source.splitlines(), 1) if pattern.search(text)]


def header(node: ast.AST, annotations: bool = True) -> Iterator[ast.AST]:
    """A statement's own nodes, without the statements inside it."""
    yield node
    for name, value in ast.iter_fields(node):
        if name in _ANNOTATIONS and not annotations and not isinstance(node, ast.AnnAssign):
            continue
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, ast.AST) and not isinstance(child, ast.stmt):
                yield from header(child, annotations)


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


def first_line(statement: ast.stmt) -> int:
    return min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))


def statements_at(node: ast.AST, lines: list[int]) -> Iterator[tuple[ast.stmt, int]]:
    """Like `statements_in`, but only those that span one of the lines."""
    for statements in bodies(node):
        for statement, block in zip(statements, block_lines(statements), strict=True):
            first, last = first_line(statement), statement.end_lineno or 0
            if inside := [line for line in lines if first <= line <= last]:
                yield statement, block
                yield from statements_at(statement, inside)


def entry(function: Function) -> int:
    return function.body[0].lineno


def method_entries(definition: ast.ClassDef) -> set[int]:
    return {entry(inner) for inner, _ in statements_in(definition) if isinstance(inner, Function)}


def words_of(statement: ast.stmt) -> set[str]:
    """The names that a statement's own nodes use, be it as variables, attributes or in strings."""
    words: set[str] = set()
    for node in header(statement, annotations=False):
        match node:
            case ast.Name(id=word) | ast.Attribute(attr=word):
                words.add(word)
            case ast.alias(name=text) | ast.ImportFrom(module=str(text)) | ast.Constant(value=str(text)):
                if " " not in text:
                    words.update(text.split("."))
    return words


def is_used_outside_itself(name: str, source: bytes, line: int) -> bool:
    around = [statement for statement, _ in statements_at(parse(source), [line])]
    if any(isinstance(statement, Definition) and statement.name == name for statement in around):
        return False
    return any(name in words_of(statement) for statement in around)


def bound_names(statement: ast.stmt) -> set[str]:
    """The variables that a statement's own nodes set."""
    if isinstance(statement, Definition):
        return {statement.name}
    names = set()
    for node in header(statement):
        match node:
            case ast.Name(id=name, ctx=ast.Store() | ast.Del()) | ast.ExceptHandler(name=str(name)):
                names.add(name)
            case ast.alias(name=name, asname=asname):
                names.add(asname or name.partition(".")[0])
    return names


def own_statements(node: ast.AST) -> Iterator[ast.stmt]:
    """The statements of one scope, without those inside its functions and classes."""
    for statements in bodies(node):
        for statement in statements:
            yield statement
            if not isinstance(statement, Definition):
                yield from own_statements(statement)


def does_nothing(statement: ast.stmt) -> bool:
    is_docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return is_docstring or isinstance(statement, ast.Pass)


def decorator_names(definition: Definition) -> list[str]:
    called = (item.func if isinstance(item, ast.Call) else item for item in definition.decorator_list)
    return [ast.unparse(item) for item in called]


def is_only_wrapped(definition: Definition) -> bool:
    return all(
        name.startswith("pytest.mark.") or _WRAPPERS.fullmatch(name.rpartition(".")[2])
        for name in decorator_names(definition)
    )


def is_compiled(function: Function) -> bool:
    """TorchScript and Triton read a function's source, and never run its probes."""
    return any(_COMPILERS.search(name) for name in decorator_names(function))
