"""A small repository whose tests are recorded, compared and run by real pytest, without a virtualenv."""

import json
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from dsci.engine.actions.selection.choice import ChangeImpact
from dsci.engine.actions.selection.from_payload import Snapshot
from dsci.engine.actions.selection.notes import map_from_notes, start_up_notes
from dsci.engine.actions.selection.use_map import MappedTest, Origin, StartUp
from dsci.engine.actions.selection.versions import WorkingFiles
from dsci.engine.prepare.sources.tree import Tree
from dsci.host.json_files import read_cached_json
from dsci.host.package_data import PAYLOAD
from dsci.model.record import Identity
from dsci.store.home import Home
from support.repositories import commit, git, write

_SITE = """
    import os
    if "DSCI_USE" in os.environ:
        from dsci_payload.recording.recorder import start
        start()
"""
_UNUSED = (
    "cacheprovider",
    "doctest",
    "faulthandler",
    "junitxml",
    "logging",
    "pastebin",
    "stepwise",
    "unittest",
)
_QUICK = ("-q", "--tb=line", "--continue-on-collection-errors", *(f"-pno:{name}" for name in _UNUSED))


@contextmanager
def forking_server(folder):
    write(folder, {"site/sitecustomize.py": _SITE})
    variables = {
        "PATH": "/usr/bin:/bin",
        "PYTHONPATH": f"{folder / 'site'}:{PAYLOAD}",
        "PYTHONHASHSEED": "0",
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    command = [sys.executable, Path(__file__).with_name("pytest_server.py")]
    with subprocess.Popen(command, env=variables, stdin=-1, stdout=-1, text=True, bufsize=1) as server:
        yield server


class MappedProject:
    """`deepspeed/` is its package, and `tests/` holds the tests."""

    def __init__(self, server, folder, files, forked=False):
        self._server, self._folder, self.root = server, folder, folder / "project"
        self._forked = ("-p", "pytest_forked", "--forked") if forked else ()
        self.base = commit(
            self.root, {"tests/pytest.ini": "[pytest]\n", "deepspeed/__init__.py": "", **files}
        )

    def record(self):
        self.base = git(self.root, "rev-parse", "HEAD")
        snapshot, compared = self._snapshot(), start_up_notes(self._folder / "notes")
        results = self._pytest("-p", "dsci_payload.recording.use_plugin", *self._forked, recorder={})
        assert snapshot and results, self.log
        tests = [
            MappedTest("unit", name, f"tests/{name.partition('::')[0]}", outcome, place, "key")
            for place, (name, (outcome, _)) in enumerate(results.items())
        ]
        tree = Tree(self.root, self.base, dict.fromkeys(git(self.root, "ls-files").splitlines(), ""))
        origin = Origin(Identity("job", "current"), "", self.base)
        self.use = map_from_notes(self._folder / "notes", tree, origin, tests, compared)
        self.use.start_ups = {"key": StartUp("unit", [], [], snapshot)}
        return self

    def run(self):
        """Each test's outcome and output, with no recorder."""
        return self._pytest("--assert=plain", *self._forked)

    def edit(self, file, old, new):
        text = (self.root / file).read_text()
        assert old in text
        (self.root / file).write_text(text.replace(old, new, 1))

    def write(self, files):
        write(self.root, files)

    def undo(self):
        git(self.root, "reset", "-q", "--hard", self.use.origin.commit)
        git(self.root, "clean", "-qfdx")
        self.base = self.use.origin.commit

    def change(self):
        return ChangeImpact(
            self.use, self.root, self.base, WorkingFiles(self.root, Home(self._folder / "home"))
        )

    def choice(self, is_exact=True):
        change = self.change()
        snapshot = self._snapshot() if change.start_ups_to_compare(["unit"]) else None
        return change.choose({"key": snapshot} if snapshot else {}, is_exact)

    def chosen(self, is_exact=True):
        """Short names, closest to the change first."""
        return [test.id.partition("::")[2].replace("test_", "") for test in self.choice(is_exact).chosen]

    @property
    def log(self):
        return (self._folder / "log").read_text()

    def _snapshot(self):
        file = self._folder / "notes" / "snapshot.json"
        plugin = "-p", "dsci_payload.recording.snapshot_plugin", "--collect-only", "--assert=plain"
        self._pytest(*plugin, recorder={"snapshot": str(file), "varying": [str(self._folder)]})
        return read_cached_json(file, Snapshot)

    def _pytest(self, *arguments, recorder=None):
        variables = {}
        if recorder is not None:
            notes, bytecode = self._folder / "notes", self._folder / "bytecode"
            shutil.rmtree(notes, ignore_errors=True)
            notes.mkdir()
            bytecode.mkdir(exist_ok=True)
            places = {"folder": str(notes), "bytecode": str(bytecode), "jit": "none"}
            variables["DSCI_USE"] = json.dumps({**places, "roots": [[f"{self.root}/", ""]], **recorder})
        request = {
            "folder": str(self.root),
            "variables": variables,
            "log": str(self._folder / "log"),
            "arguments": [*_QUICK, *arguments, f"-opythonpath={self.root}", "tests"],
        }
        self._server.stdin.write(json.dumps(request) + "\n")
        return json.loads(self._server.stdout.readline())
