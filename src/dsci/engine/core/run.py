"""One run in progress: its record, its logs, and the only way to start a command."""

import os
import re
import shlex
import shutil
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO, TypeVar

import msgspec

from dsci.engine.core.plan import Plan
from dsci.host import console
from dsci.host.secrets import Redactor
from dsci.host.supervisor import Outcome, Supervisor
from dsci.host.variables import clean_environment
from dsci.model.errors import Cancelled, Failure
from dsci.model.record import Cause, Record, Step
from dsci.store.home import in_use
from dsci.store.runs import save_record

T = TypeVar("T")
Command = Sequence[str | Path]

ATTEMPTS = 3
# For one attempt at an install or a fetch.
NETWORK_TIMEOUT = 30 * 60
_KEPT_LINES = 2000


@dataclass(frozen=True)
class Finished:
    outcome: Outcome
    # The end of the output.
    lines: list[str]

    @property
    def ok(self) -> bool:
        return self.outcome.status == 0

    @property
    def text(self) -> str:
        return "\n".join(self.lines)

    def failure(self, what: str, cure: str = "") -> Failure:
        return Failure(f"{what} {self.outcome}.", cure, detail="\n".join(self.lines[-30:]))


class Run:
    def __init__(self, plan: Plan, record: Record, folder: Path, resources: ExitStack) -> None:
        self.plan = plan
        self.record = record
        self.folder = folder
        self.resources = resources
        self.redactor = Redactor(os.environ)
        # What every command gets. Stages add to it.
        self.variables, self.stray_variables = clean_environment(os.environ)
        self._began = time.monotonic()
        self._step = Step("")
        self._log: TextIO | None = None
        self._output_lock = threading.RLock()
        self._supervisor = Supervisor()
        resources.callback(self._supervisor.close)

    def elapsed(self) -> float:
        return round(time.monotonic() - self._began, 3)

    def save(self) -> None:
        self.record.seconds = self.elapsed()
        redacted = self.redactor.data(msgspec.to_builtins(self.record))
        save_record(self.folder, msgspec.convert(redacted, Record))

    def use(self, entry: Path) -> Path:
        """Keep `invoke clean` away from an entry until the run ends."""
        self.resources.enter_context(in_use(entry))
        if entry.exists():
            os.utime(entry)
        return entry

    @contextmanager
    def step(self, name: str) -> Iterator[Step]:
        slug = re.sub(r"\W+", "-", name).lower()
        step = self._step = Step(name, started=self.elapsed())
        step.log = f"logs/{len(self.record.steps) + 1:02}-{slug}.log"
        self.record.steps.append(step)
        self.save()
        (self.folder / "logs").mkdir(exist_ok=True)
        with console.group(name), (self.folder / step.log).open("w", buffering=1, errors="replace") as log:
            self._log = log
            try:
                yield step
            except BaseException as error:
                step.status = "cancelled" if isinstance(error, Cancelled) else "failed"
                raise
            finally:
                self._log = None
                step.seconds = round(self.elapsed() - step.started, 3)
                step.status = "passed" if step.status == "running" else step.status

    def fail(self, cause: Cause) -> None:
        """Record a cause. The run goes on, but can no longer pass."""
        cause.step = self._step.name
        self.record.causes.append(cause)
        if self._step.status == "running":
            self._step.status = "failed"

    def note(self, text: str) -> None:
        if text not in self.record.notes:
            self.record.notes.append(text)
            self.say(f"Note: {text}")

    def say(self, text: str, *, live: bool = True) -> None:
        text = self.redactor.text(text)
        with self._output_lock:
            if self._log:
                self._log.write(f"{text}\n")
            if live:
                console.show(text)

    def list_command(self, arguments: list[str], *, live: bool = False) -> None:
        self._step.commands.append(arguments)
        self.say(f"$ {shlex.join(arguments)}", live=live)

    def attempt(
        self,
        command: Command,
        *,
        cwd: Path | None = None,
        variables: Mapping[str, str] | None = None,
        timeout: float | None = None,
        live: bool = True,
        listed: bool = True,
        stop: threading.Event | None = None,
        on_line: Callable[[str], None] | None = None,
    ) -> Finished:
        """Run a command once, whatever comes of it. With `listed` off, the record and the log omit it."""
        arguments = [str(argument) for argument in command]
        lines: deque[str] = deque(maxlen=_KEPT_LINES)

        def take(line: str) -> None:
            lines.append(line)
            if on_line:
                on_line(line)
            if listed:
                self.say(line, live=live)

        if listed:
            self.list_command(arguments, live=live)
        outcome = self._supervisor.run(
            arguments,
            cwd=cwd or self.folder,
            env={**self.variables, **(variables or {})},
            on_line=take,
            timeout=timeout,
            stop=stop,
        )
        return Finished(outcome, list(lines))

    def execute(
        self,
        what: str,
        command: Command,
        *,
        cwd: Path | None = None,
        variables: Mapping[str, str] | None = None,
        timeout: float | None = NETWORK_TIMEOUT,
        live: bool = True,
    ) -> str:
        """Run a command that must succeed, and give the end of its output."""
        finished = self.attempt(command, cwd=cwd, variables=variables, timeout=timeout, live=live)
        if not finished.ok:
            raise finished.failure(what)
        return finished.text

    def ask(self, command: Command) -> str | None:
        """The output of a quick query, or None if the program is missing or fails."""
        if not self.which(str(command[0])):
            return None
        finished = self.attempt(command, timeout=60, live=False)
        return finished.text if finished.ok else None

    def which(self, program: str) -> str | None:
        return shutil.which(program, path=self.variables.get("PATH"))

    def with_retries(self, action: Callable[[], T]) -> T:
        """For work that needs the network. The action must start clean each time."""
        for attempt in range(1, 1 if self.plan.options.offline else ATTEMPTS):
            try:
                return action()
            except Failure as failure:
                self.say(f"Attempt {attempt} of {ATTEMPTS} failed: {failure.cause.message}")
                time.sleep(attempt)
        return action()

    def prepend(self, variable: str, folder: Path) -> None:
        self.variables[variable] = os.pathsep.join(filter(None, (str(folder), self.variables.get(variable))))
