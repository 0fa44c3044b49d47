"""Starts real nox, and reads what the run left."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

PROJECT = Path(__file__).parents[2]
FIXTURES = PROJECT / "tests" / "fixtures"
PROGRAMS = Path(sys.executable).parent


@dataclass
class Result:
    status: int
    output: str
    folder: Path | None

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
        assert (self.status, self.record["status"]) == (0, "passed"), self.output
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
        named = [line.removeprefix("Run folder: ") for line in output.splitlines() if "Run folder: " in line]
        return Result(process.returncode, output, Path(named[-1]) if named else None)

    def run(self, job, *arguments, **variables):
        return self.finish(self.start(job, *arguments, **variables))

    def dsci(self, *arguments, **variables):
        command = [str(PROGRAMS / "dsci"), *map(str, arguments)]
        environment = self.environment(**variables)
        return subprocess.run(command, cwd=self.cwd, env=environment, capture_output=True, text=True)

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
