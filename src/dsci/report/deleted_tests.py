"""Telling a test that a commit deleted from one that is lost, by what the source says about its file."""

import ast
import hashlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from dsci.host.json_files import read_cached_json, write_json
from dsci.model.job import DEEPSPEED
from dsci.report.results import Results

_FILE = "test-files.json.gz"


@dataclass(frozen=True)
class TestFile:
    # From the root of DeepSpeed's tree.
    path: str
    # Empty if it is gone.
    digest: str


@dataclass
class TestFiles:
    """Each is keyed by the part of its tests' ids before `::`."""

    files: dict[str, TestFile] = field(default_factory=dict)
    # For a file that differs from the last time: the functions that it defines now, as `Class::name`.
    names_in_edited: dict[str, list[str]] = field(default_factory=dict)


def note_test_files(results: Results, known: dict[str, TestFile]) -> None:
    """Store this in the run's folder, while the tree that was tested is still there."""
    record = results.record
    source = record.revisions.get(DEEPSPEED)
    if not (source and source.copy and Path(source.copy).is_dir()) or source.hidden_paths:
        return
    if record.pytest_arguments or record.options.failed:
        # Such a run reports no absent test, and somebody is waiting for it.
        return
    own = {phase.name for phase in record.phases if phase.project == DEEPSPEED}
    # An inherited test may give its base class's file.
    ran = {(case.id.partition("::")[0], case.file) for case in results.cases if case.phase in own}
    paths = {name: path for name, path in ran if f"/{path}".endswith(f"/{name}")}
    noted = TestFiles()
    for name, path in ({name: file.path for name, file in known.items()} | paths).items():
        file = Path(source.copy, path)
        content = file.read_bytes() if file.is_file() else None
        noted.files[name] = TestFile(
            path, "" if content is None else hashlib.sha256(content).hexdigest()[:16]
        )
        if name in known and known[name] != noted.files[name]:
            # A file that does not parse has deleted nothing yet.
            with suppress(SyntaxError, ValueError):
                noted.names_in_edited[name] = list(_functions(ast.parse(content or b""), {}))
    if noted.files:
        write_json(results.folder / _FILE, noted)


def _functions(node: ast.AST, classes: dict[str, list[str]]) -> Iterator[str]:
    """A class also has the methods of those of its bases that are in this file."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef):
            yield child.name
        elif isinstance(child, ast.ClassDef):
            inherited = [name for base in child.bases for name in classes.get(ast.unparse(base), ())]
            classes[child.name] = [*inherited, *_functions(child, classes)]
            yield from (f"{child.name}::{name}" for name in classes[child.name])
        elif not isinstance(child, ast.expr):
            yield from _functions(child, classes)


def read_test_files(results: Results) -> TestFiles:
    return read_cached_json(results.folder / _FILE, TestFiles) or TestFiles()


def deleted_by_an_edit(absent: set[str], present: set[str], noted: TestFiles) -> set[str]:
    """Those whose file has changed, and now lacks the test or gives its function other parameters."""
    functions = {test.partition("[")[0] for test in present}
    deleted = set()
    for test in absent:
        function = test.partition("[")[0]
        file, _, name = function.partition("::")
        defined = noted.names_in_edited.get(file)
        if defined is not None and (function in functions or name not in defined):
            deleted.add(test)
    return deleted
