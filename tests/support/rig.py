"""Runs real nox, and reads what the run left."""

import json
import os
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from support import preloaded

PROJECT = Path(__file__).parents[2]
FIXTURES = PROJECT / "tests" / "fixtures"
PROGRAMS = preloaded.PROGRAMS


@dataclass
class Result:
    status: int
    output: str
    folder: Path | None

    @classmethod
    def of(cls, status, output):
        named = [line.removeprefix("Run folder: ") for line in output.splitlines() if "Run folder: " in line]
        return cls(status, output, Path(named[-1]) if named else None)

    @property
    def record(self):
        return json.loads((self.folder / "record.json").read_text())

    @property
    def cause(self):
        return self.record["causes"][0]

    @property
    def notes(self):
        return "\n".join(self.record["notes"])

    @property
    def compiled(self):
        done = self.record["compilations"]
        return sorted(Path(item["source"]).name for item in done if item["outcome"] == "compiled")

    @property
    def phases(self):
        return {phase["name"]: phase for phase in self.record["phases"]}

    def green(self):
        assert self.status == 0 and self.record["status"] == "passed", self.output
        return self

    def red(self):
        assert self.status == 1 and self.record["status"] == "failed", self.output
        assert "has a bug" not in self.output, self.output
        return self


@dataclass
class Rig:
    home: Path
    cwd: Path
    variables: dict
    options: tuple = ()

    def environment(self, **extra):
        outer = {k: v for k, v in os.environ.items() if not k.startswith(("GITHUB_", "NOX", "DSCI_HOME"))}
        merged = {**outer, "CI": None, "DSCI_HOME": self.home, **self.variables, **extra}
        return {name: str(value) for name, value in merged.items() if value is not None}

    def command(self, job, *arguments):
        nox = [PROGRAMS / "nox", "-f", PROJECT / "noxfile.py", "-s", job, "--"]
        return list(map(str, [*nox, *self.options, *arguments]))

    def start(self, job, *arguments, quiet=False, **variables):
        """A new process, for a test that acts during the run. `finish` gives its result."""
        return subprocess.Popen(
            self.command(job, *([] if quiet else ["--verbose"]), *arguments),
            stdin=subprocess.DEVNULL,
            cwd=self.cwd,
            env=self.environment(**variables),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def finish(self, process):
        output = process.communicate(timeout=1200)[0]
        return Result.of(process.returncode, output)

    def run(self, job, *arguments, quiet=False, **variables):
        return self.execute(self.command(job, *([] if quiet else ["--verbose"]), *arguments), **variables)

    def execute(self, command, **variables):
        done = preloaded.run(command, self.cwd, self.environment(**variables), merged=True)
        return Result.of(done.returncode, done.stdout)

    def dsci(self, *arguments, **variables):
        return preloaded.run([PROGRAMS / "dsci", *arguments], self.cwd, self.environment(**variables))

    def report(self, *arguments):
        return json.loads(self.dsci("report", "--format", "json", *arguments).stdout)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)


def program(folder, name, script):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)
    return f"{folder}{os.pathsep}{os.environ['PATH']}"
