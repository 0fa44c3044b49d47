"""Stored runs, made without running a job."""

import json
import os
from datetime import datetime, timedelta
from xml.etree import ElementTree

from dsci.model.record import PhaseResult, Record
from dsci.report.publish import publish
from dsci.store.home import Home
from dsci.store.runs import new_run_id, save_record
from support import preloaded


class Store:
    """A DSCI_HOME to put runs in, and the real commands to read them with."""

    def __init__(self, root):
        self.home = Home(root)
        self.clock = datetime(2026, 3, 1)

    def add(self, tests=None, *, job="demo", junit=None, published=False, **fields):
        """`tests` maps a node id to "passed", "failed: MESSAGE", "skipped: REASON" or "flaky: MESSAGE"."""
        self.clock += timedelta(hours=1)
        failed = any(result.startswith("failed") for result in (tests or {}).values())
        fields.setdefault("status", "failed" if failed else "passed")
        fields.setdefault("repeat", ["nox", "-s", job, "--", "--source", "0.20.3"])
        record = Record(new_run_id(job, self.clock), job, started=self.clock.isoformat(), **fields)
        folder = self.home.runs / record.id
        (folder / "junit").mkdir(parents=True)
        if tests is not None or junit is not None:
            (folder / "junit/unit.xml").write_bytes(self.junit(tests) if junit is None else junit)
            record.phases = record.phases or [PhaseResult("unit", record.status, "junit/unit.xml")]
        save_record(folder, record)
        if published:
            publish(self.home, folder)
        return folder

    @staticmethod
    def junit(tests):
        suite = ElementTree.Element("testsuite")
        for nodeid, result in tests.items():
            outcome, _, message = result.partition(": ")
            file = "tests/" + nodeid.partition("::")[0]
            case = ElementTree.SubElement(suite, "testcase", name="test", file=file, line="7", time="0.5")
            properties = ElementTree.SubElement(case, "properties")
            ElementTree.SubElement(properties, "property", name="nodeid", value=nodeid)
            if outcome == "flaky":
                ElementTree.SubElement(properties, "property", name="flaky", value=message)
            elif outcome != "passed":
                tag = "failure" if outcome == "failed" else "skipped"
                ElementTree.SubElement(case, tag, message=message).text = f"def test():\n{message}"
        return ElementTree.tostring(suite)

    def run(self, *arguments, **variables):
        finished = preloaded.run(
            [preloaded.PROGRAMS / "dsci", *arguments],
            env={"PATH": os.defpath, "DSCI_HOME": str(self.home.root), **variables},
            cwd=self.home.root.parent,
        )
        assert "Traceback" not in finished.stderr
        return finished

    def report(self, *arguments):
        finished = self.run("report", *arguments)
        assert finished.returncode == 0, finished.stderr
        return finished.stdout

    def json(self, *arguments):
        return json.loads(self.report("--format", "json", *arguments))
