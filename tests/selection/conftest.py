"""A small repository whose map is recorded by the real probes, in this process."""

import sys
import types

import pytest
from support.repositories import commit, write

from dsci.engine.actions.selection.choice import choose
from dsci.engine.actions.selection.use_map import MappedTest, Origin, assemble
from dsci.engine.actions.selection.versions import WorkingFiles
from dsci.model.record import Identity
from dsci.payload.dsci_payload.recording.probes import compile_with_probes
from dsci.store.home import Home


@pytest.fixture
def probed(monkeypatch):
    """Runs source with probes. Gives its variables, and the set that the lines of its blocks are added to."""

    def run(source):
        hits = set()

        class Probes:
            def __getattr__(self, name):
                hits.add(int(name.removeprefix("line_")))

        monkeypatch.setitem(
            sys.modules, "dsci_payload.recording.use", types.SimpleNamespace(probes_for=lambda _: Probes())
        )
        variables = {"__name__": "probed"}
        exec(compile_with_probes(source, "probed.py", "probed.py"), variables)
        return variables, hits

    return run


@pytest.fixture
def project(tmp_path, probed):
    return Project(tmp_path / "project", probed)


class Project:
    MODULE = "deepspeed/code.py"

    def __init__(self, root, probed):
        self.root = root
        self._probed = probed

    def record(self, source, calls, files=None, uses=None, outcomes=None, op_sources=None):
        """`calls` has an expression for each test. The first test is the quickest."""
        self.base = commit(self.root, {self.MODULE: source, **(files or {})})
        variables, hits = self._probed((self.root / self.MODULE).read_bytes())
        everything = (1 << len(calls)) - 1
        users = {("imported", self.MODULE, 0): everything}
        users |= {("ran", self.MODULE, line): everything for line in hits}
        tests = []
        for index, (name, call) in enumerate(calls.items()):
            hits.clear()
            eval(call, variables)
            for use in (*(("ran", self.MODULE, line) for line in hits), *(uses or {}).get(name, ())):
                users[use] = users.get(use, 0) | 1 << index
            outcome, seconds = (outcomes or {}).get(name, ("passed", index))
            tests.append(MappedTest("unit", f"test_a.py::{name}", "tests/test_a.py", outcome, seconds))
        self.use = assemble(Origin(Identity("job", "current"), "", self.base), tests, users, op_sources or {})

    def change(self, old, new, file=MODULE):
        text = (self.root / file).read_text()
        assert old in text
        (self.root / file).write_text(text.replace(old, new, 1))

    def write(self, files):
        write(self.root, files)

    def choice(self, machine=""):
        return choose(
            self.use, self.root, self.base, WorkingFiles(self.root, Home(self.root / "home")), machine
        )

    def chosen(self, machine=""):
        return [test.id.partition("::")[2] for test in self.choice(machine).chosen]
