"""Commands, and the only way to start one."""

import os
import shutil
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from dsci.engine.core.log import Log
from dsci.host import console
from dsci.host.supervisor import ProcessResult, Supervisor
from dsci.host.variables import clean_variables
from dsci.model.errors import Failure
from dsci.store.home import commands_running, in_use

T = TypeVar("T")
Arguments = Sequence[str | Path]

ATTEMPTS = 3
# For one attempt at an install or a fetch.
NETWORK_TIMEOUT = 30 * 60
_KEPT_LINES = 2000


@dataclass(frozen=True)
class Command:
    """A run starts it, and `--dry-run` prints it."""

    arguments: Arguments
    cwd: Path | None = None
    # Beyond those of the shell.
    variables: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Finished:
    outcome: ProcessResult
    # The end of the output.
    lines: list[str]

    @property
    def ok(self) -> bool:
        return self.outcome.status == 0

    @property
    def text(self) -> str:
        return "\n".join(self.lines)

    def failure(self, what: str, cure: str = "") -> Failure:
        # git's word for its reason.
        reasons = [line.removeprefix("fatal: ") for line in self.lines if line.startswith("fatal: ")]
        ending = f": {reasons[0]}" if reasons else "."
        return Failure(f"{what} {self.outcome}{ending}", cure, detail="\n".join(self.lines[-30:]))


@dataclass(frozen=True)
class Shell:
    """Starts commands with one fixed set of variables."""

    log: Log
    variables: Mapping[str, str]
    offline: bool
    _supervisor: Supervisor
    _held: ExitStack

    @property
    def _default_folder(self) -> Path:
        """A dry run has no folder yet."""
        return self.log.folder if self.log.folder.is_dir() else Path("/")

    def with_variables(self, variables: Mapping[str, str]) -> "Shell":
        return replace(self, variables={**self.variables, **variables})

    def prepended(self, variable: str, folder: Path) -> dict[str, str]:
        """A search path such as PATH, with this folder in front."""
        return {variable: os.pathsep.join(filter(None, (str(folder), self.variables.get(variable))))}

    def hold(self, entry: Path) -> Path:
        """Keep `dsci clean` away from an entry of DSCI_HOME until the shell is closed."""
        self._held.enter_context(in_use(entry))
        if entry.exists():
            os.utime(entry)
        return entry

    def keep(self, resource: AbstractContextManager[T]) -> T:
        """Enter a context until the shell is closed, and so until all its commands have ended."""
        return self._held.enter_context(resource)

    def attempt(
        self,
        command: Command,
        *,
        timeout: float | None = None,
        live: bool = True,
        listed: bool = True,
        stop: threading.Event | None = None,
        on_line: Callable[[str], None] | None = None,
        told: bool = False,
    ) -> Finished:
        """Run a command once, whatever comes of it.

        With `listed` off, the record and the log omit it. With `told`, even a quiet run shows its output.
        """
        arguments = [str(argument) for argument in command.arguments]
        lines: deque[str] = deque(maxlen=_KEPT_LINES)

        def take(line: str) -> None:
            lines.append(line)
            if on_line:
                on_line(line)
            if told:
                self.log.tell(line)
            elif listed:
                self.log.say(line, live=live)

        if listed:
            self.log.list_command(arguments, live=live)
        outcome = self._supervisor.run(
            arguments,
            cwd=command.cwd or self._default_folder,
            env={**self.variables, **command.variables},
            on_line=take,
            timeout=timeout,
            stop=stop,
        )
        return Finished(outcome, list(lines))

    def start(self, command: Command) -> Future[Finished]:
        """Run a command beside the next steps. Whoever takes its result logs its output."""
        self.log.list_command([str(argument) for argument in command.arguments], live=True)
        stop, thread = threading.Event(), self._held.enter_context(ThreadPoolExecutor(1))
        self._held.callback(stop.set)
        return thread.submit(self.attempt, command, timeout=NETWORK_TIMEOUT, listed=False, stop=stop)

    def attach(self, command: Command, stop: threading.Event | None = None) -> Finished:
        """Run a command that has the terminal to itself, and so leaves nothing in the log."""
        arguments = [str(argument) for argument in command.arguments]
        self.log.list_command(arguments)
        console.end_progress()
        variables = {**self.variables, **command.variables}
        return Finished(
            self._supervisor.attach(arguments, command.cwd or self._default_folder, variables, stop), []
        )

    def execute(
        self, what: str, command: Command, *, timeout: float | None = NETWORK_TIMEOUT, live: bool = True
    ) -> str:
        """Run a command that must succeed, and give the end of its output."""
        finished = self.attempt(command, timeout=timeout, live=live)
        if not finished.ok:
            raise finished.failure(what)
        return finished.text

    def ask(self, arguments: Arguments) -> str | None:
        """The output of a quick query, or None if the program is missing or fails."""
        if not self.which(str(arguments[0])):
            return None
        finished = self.attempt(Command(arguments), timeout=60, live=False)
        return finished.text if finished.ok else None

    def which(self, program: str) -> str | None:
        return shutil.which(program, path=self.variables.get("PATH"))

    def with_retries(self, action: Callable[[], T]) -> T:
        """Try work that needs the network up to three times. The action must start clean each time."""
        for attempt in range(1, 1 if self.offline else ATTEMPTS):
            try:
                return action()
            except Failure as failure:
                self.log.tell(f"Attempt {attempt} of {ATTEMPTS} failed: {failure.cause.message}")
                time.sleep(attempt)
        return action()


@contextmanager
def open_shell(log: Log, offline: bool = False, workspace: Path | None = None) -> Iterator[Shell]:
    """A shell with the user's variables, less the stray ones. Closing it ends all that it started."""
    with ExitStack() as held:
        locks = [held.enter_context(commands_running(workspace))] if workspace else []
        with closing(Supervisor(locks)) as supervisor:
            yield Shell(log, clean_variables(os.environ)[0], offline, supervisor, held)
