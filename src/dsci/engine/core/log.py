"""Where the words and findings of steps go."""

import os
import re
import shlex
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from dsci.host import console
from dsci.host.actions import in_ci
from dsci.host.own_paths import OwnPaths
from dsci.host.secrets import Redactor
from dsci.model.errors import Cancelled, Failure
from dsci.model.options import Options
from dsci.model.pytest_arguments import PytestArguments
from dsci.model.record import Cause, Findings, Record, StepResult
from dsci.store.runs import save_record

_MARKS = {"passed": ("ok", "32"), "failed": ("FAIL", "31"), "cancelled": ("STOP", "33")}
_SECONDS_OF_A_QUICK_STEP = 3
_SECONDS_OF_SILENCE = 30


class Log:
    """Prints, and stores nothing. That is all that `doctor`, `wheelhouse` and `--dry-run` need."""

    def __init__(self, folder: Path, findings: Findings | None = None) -> None:
        # Commands run here unless they say otherwise, and steps keep their results here.
        self.folder = folder
        self.findings = findings or Findings()
        self.redactor = Redactor(os.environ)
        self.verbose = True
        # Shows only the steps that take time before the tests.
        self.is_brief = False
        self.own_paths: OwnPaths | None = None
        self.keeps_colour = console.takes_colour()
        self._began = time.monotonic()
        self._step = StepResult("")
        self._step_result = ""
        self._file: TextIO | None = None
        self._output_lock = threading.RLock()

    def elapsed(self) -> float:
        return round(time.monotonic() - self._began, 3)

    def say(self, text: str, *, live: bool = True) -> None:
        """Write to the step's log and, if `live`, to a terminal that streams the output."""
        self._write(text, "\n", shown=text if live and self.verbose else None)

    def tell(self, text: str, end: str = "\n") -> None:
        """Write to the step's log and to any terminal: the user is waiting for this."""
        self._write(text, end, shown=self.own_paths.in_text(text) if self.own_paths else text)

    def _write(self, text: str, end: str, shown: str | None) -> None:
        with self._output_lock:
            if self._file:
                self._file.write(console.without_colour(self.redactor.text(text)) + end)
            if shown is not None:
                shown = self.redactor.text(shown)
                console.show(shown if self.keeps_colour else console.without_colour(shown), end)

    def conclude(self, text: str) -> None:
        """Say what came of the step, in a few words that its own line repeats."""
        self._step_result = text
        self.say(text)

    def note(self, text: str, *, first: bool = False) -> None:
        """Say something that the report repeats. A green run's summary shows only the `first` few."""
        if text not in self.findings.notes:
            self.findings.notes.insert(0 if first else len(self.findings.notes), text)
            self.say(f"Note: {text}")

    def caution(self, text: str) -> None:
        self.findings.cautions.append(text)
        self.say(text)

    def list_command(self, arguments: list[str], *, live: bool = False) -> None:
        self._step.commands.append(arguments)
        self.say(f"$ {shlex.join(arguments)}", live=live)

    def fail(self, cause: Cause | None = None) -> None:
        """The run goes on, but can no longer pass. Failed tests need no cause: their JUnit file has it."""
        if cause:
            cause.step = cause.step or self._step.name
            self.findings.causes.append(cause)
        if self._step.status == "running":
            self._step.status = "failed"


class RunLog(Log):
    """A log that also keeps a run's record, and a file for each step."""

    def __init__(self, folder: Path, record: Record, options: Options) -> None:
        super().__init__(folder, record)
        self.record = record
        self.redactor = Redactor({**os.environ, **dict(options.variables)})
        self.verbose = options.verbose or in_ci()
        self.keeps_colour |= PytestArguments.parse(options.pytest_arguments).last("--color") == "yes"

    def save(self) -> None:
        self.record.seconds = self.elapsed()
        save_record(self.folder, self.record, self.redactor)

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        slug = re.sub(r"\W+", "-", name).lower()
        step = self._step = StepResult(name, started=self.elapsed())
        step.log = f"logs/{len(self.record.steps) + 1:02}-{slug}.log"
        self.record.steps.append(step)
        self.save()
        (self.folder / "logs").mkdir(exist_ok=True)
        with self._shown(step), (self.folder / step.log).open("w", buffering=1, errors="replace") as file:
            self._file = file
            try:
                yield
            except BaseException as error:
                step.status = "cancelled" if isinstance(error, Cancelled) else "failed"
                if isinstance(error, Failure):
                    # Another step may run before the failure is recorded.
                    error.cause.step = name
                raise
            finally:
                self._file = None
                step.seconds = round(self.elapsed() - step.started, 3)
                if step.status == "running":
                    step.status = "passed"

    @contextmanager
    def _shown(self, step: StepResult) -> Iterator[None]:
        if self.verbose:
            with console.group(step.name), console.progress(step.name):
                yield
            return
        # Whoever starts tests expects to wait for them.
        when_slow = console.announced_when_slow(step.name, _SECONDS_OF_SILENCE, lambda: self.record.phases)
        try:
            with console.progress(step.name), when_slow:
                yield
        finally:
            mark, colour = _MARKS.get(step.status, _MARKS["failed"])
            line = f"{step.name:28}{step.seconds:7.1f} s  {self._step_result}".rstrip()
            if not self.is_brief or (step.seconds > _SECONDS_OF_A_QUICK_STEP and not self.record.phases):
                console.show(f"{console.coloured(f'{mark:6}', colour)}{line}")
            self._step_result = ""
