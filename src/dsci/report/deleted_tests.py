"""Telling a test that a commit deleted from one that is lost, by what the source says about its file."""

import hashlib
import re
from dataclasses import dataclass, field
from pathlib import Path

from dsci.host.json_files import read_cached_json, write_json
from dsci.model.job import DEEPSPEED
from dsci.report.results import Results

_FILE = "test-files.json.gz"
_DEFINITION = re.compile(r"^[ \t]*(?:async +def|def|class) +(\w+)", re.MULTILINE)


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
    # For a file that differs from the last time: the functions and classes that it defines now.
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
            noted.names_in_edited[name] = _DEFINITION.findall((content or b"").decode(errors="replace"))
    if noted.files:
        write_json(results.folder / _FILE, noted)


def read_test_files(results: Results) -> TestFiles:
    return read_cached_json(results.folder / _FILE, TestFiles) or TestFiles()


def deleted_by_an_edit(absent: set[str], present: set[str], noted: TestFiles) -> set[str]:
    """Those whose file has changed, and now lacks the test or gives its function other parameters."""
    functions = {test.partition("[")[0] for test in present}
    deleted = set()
    for test in absent:
        function = test.partition("[")[0]
        file, *names = function.split("::")
        defined = noted.names_in_edited.get(file)
        if defined is not None and (function in functions or not set(names) <= set(defined)):
            deleted.add(test)
    return deleted
