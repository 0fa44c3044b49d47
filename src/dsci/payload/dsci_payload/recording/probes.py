"""Puts a probe before each block of statements, so that a process can tell which of them it ran.

A tracer would slow torch down too, and never sees the threads in which autograd runs DeepSpeed's hooks.
A probe reads an attribute of a module. torch.compile does that while it traces, with no break in its graph.
"""

from __future__ import annotations

import ast
from types import CodeType
from typing import Iterator

PROBES = "__dsci_probes__"
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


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


def compile_with_probes(source: bytes, path: str, name: str) -> CodeType:
    """`name` is the file's path from the root of its project."""
    module = ast.parse(source, path)
    _add_probes(module)
    recorder = "__import__('dsci_payload.recording.use', fromlist=['probes_for'])"
    binding = ast.parse(f"{PROBES} = {recorder}.probes_for({name!r})").body[0]
    module.body.insert(_preamble(module.body), binding)
    return compile(ast.fix_missing_locations(module), path, "exec", dont_inherit=True)


def _add_probes(node: ast.AST) -> None:
    for statements in bodies(node):
        lines = block_lines(statements)
        first_place = _preamble(statements)
        for index, statement in reversed(list(enumerate(statements))):
            _add_probes(statement)
            if index == 0 or lines[index] != lines[index - 1]:
                probe = ast.Attribute(ast.Name(PROBES, ast.Load()), f"line_{lines[index]}", ast.Load())
                statements.insert(max(index, first_place), _at_start_of(statement, ast.Expr(probe)))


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
