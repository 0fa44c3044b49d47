"""Compiling the sources of many extensions from one pool."""

import os
import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Literal

from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import Command, Finished, Shell
from dsci.engine.prepare.compiling.cache import Compilers
from dsci.engine.prepare.compiling.costs import Costs
from dsci.engine.prepare.compiling.diagnostics import ErrorFinder
from dsci.engine.prepare.compiling.headers import FEWEST_USERS, TorchHeader
from dsci.engine.prepare.compiling.pool import Task, run_pool
from dsci.engine.prepare.compiling.unit import Unit
from dsci.host import console
from dsci.host.capacity import usable_cores, usable_memory_mib
from dsci.model.errors import Failure
from dsci.model.record import Compilation

_COMPILE_TIMEOUT = 2 * 60 * 60
_HEADER_MEMORY_MIB = 2000
_SHOWN_LINES = 200


def pool_size() -> int:
    typed = os.environ.get("DSCI_JOBS", "").strip()
    if typed and not (typed.isdecimal() and int(typed) > 0):
        raise Failure(f"DSCI_JOBS is {typed!r}.", "Set it to the number of compilers to run at once.")
    return int(typed or usable_cores())


def run_tasks(tasks: Sequence[Task]) -> None:
    # The rest is for this process, and for costs that were underestimated.
    run_pool(tasks, pool_size(), int(usable_memory_mib() * 0.85))


def compile_command(
    compilers: Compilers, unit: Unit, unhashed: Sequence[str] = (), lookup_only: bool = False
) -> Command:
    return Command(
        compilers.command(unit), unit.folder, compilers.variables(unit, unhashed, lookup_only=lookup_only)
    )


def compile_units(plan: Plan, shell: Shell, compilers: Compilers, extensions: Mapping[Unit, str]) -> None:
    """`extensions` names the extension that each unit belongs to."""
    if extensions:
        _Compiler(plan, shell, compilers, extensions).compile_all()


class _Compiler:
    def __init__(
        self,
        plan: Plan,
        shell: Shell,
        compilers: Compilers,
        extensions: Mapping[Unit, str],
    ) -> None:
        self._shell = shell
        self._log = shell.log
        self._temporary = plan.workspace.temporary
        self._compilers = compilers
        self._extensions = extensions
        self._costs = Costs(plan.home, plan.pins)
        self._header = TorchHeader(plan.workspace, shell, compilers)
        self._done: set[Unit] = set()
        self._expected_seconds = {unit: self._costs.of(unit).seconds for unit in extensions}
        self._lock = threading.Lock()

    def compile_all(self) -> None:
        for unit in self._extensions:
            (unit.folder / unit.output).parent.mkdir(parents=True, exist_ok=True)
            if not unit.cuda:
                self._header.prepare(unit)
        if self._compilers.ccache:
            run_tasks([Task(partial(self._look_up, unit)) for unit in self._extensions])
        missed = [unit for unit in self._extensions if unit not in self._done]
        missed, repeats = self._without_repeats(missed)
        self._log.say(
            f"{len(self._done)} of {len(self._extensions)} files are cached; compiling {len(missed)}."
        )
        self._show_progress()
        # With a core for nearly every file, waiting for a header takes longer than it saves.
        crowded = len(missed) > 2 * pool_size()
        headers = self._header_tasks([unit for unit in missed if crowded and not unit.cuda])
        tasks = []
        for unit in missed:
            cost, work = self._costs.of(unit), partial(self._compile, unit, unit in headers)
            tasks.append(Task(work, cost.seconds, cost.peak_mib, unit.architecture_count, headers.get(unit)))
        try:
            run_tasks([*set(headers.values()), *tasks])
            run_tasks([Task(partial(self._look_up, unit)) for unit in repeats])
            run_tasks(
                [Task(partial(self._compile, unit, False)) for unit in repeats if unit not in self._done]
            )
        finally:
            self._costs.save()
        self._log.conclude(f"{len(missed)} of {len(self._extensions)} files compiled")

    def _without_repeats(self, units: list[Unit]) -> tuple[list[Unit], list[Unit]]:
        """Two ops can compile one file in the same way. The second then finds it in the cache."""
        first = {(unit.source, unit.flags): unit for unit in reversed(units)}
        distinct = [unit for unit in units if unit in first.values() or not self._compilers.ccache]
        return distinct, [unit for unit in units if unit not in distinct]

    def _header_tasks(self, units: list[Unit]) -> dict[Unit, Task]:
        """For each unit that gains from a precompiled header, the task that makes it."""
        groups = defaultdict(list)
        # -fpch-deps is gcc's.
        for unit in units if self._compilers.is_gcc else ():
            groups[self._header.shared_flags(unit)].append(unit)
        suited = set()

        def examine(unit: Unit, _threads: int, stop: threading.Event) -> None:
            if self._header.suits(unit, stop):
                suited.add(unit)

        large = [group for group in groups.values() if len(group) >= FEWEST_USERS]
        run_tasks([Task(partial(examine, unit), memory_mib=500) for group in large for unit in group])
        tasks: dict[Unit, Task] = {}
        for group in large:
            if len(users := [unit for unit in group if unit in suited]) >= FEWEST_USERS:
                tasks |= dict.fromkeys(users, Task(partial(self._precompile, users), 30, _HEADER_MEMORY_MIB))
        return tasks

    def _look_up(self, unit: Unit, _threads: int, stop: threading.Event) -> None:
        started = self._log.elapsed()
        command = compile_command(self._compilers, unit, lookup_only=True)
        finished = self._shell.attempt(command, timeout=300, listed=False, stop=stop)
        if finished.ok:
            self._finish(unit, "cached", started, finished)

    def _precompile(self, users: list[Unit], _threads: int, stop: threading.Event) -> None:
        """If this fails, gcc reads the header's text instead, and the error shows where it belongs."""
        started = self._log.elapsed()
        command = self._header.command(users[0])
        if self._shell.attempt(Command(command, users[0].folder), live=False, stop=stop).ok:
            seconds = self._log.elapsed() - started
            self._log.say(f"Precompiled torch's header for {len(users)} files in {seconds:.0f} s.")

    def _compile(self, unit: Unit, precompiled: bool, threads: int, stop: threading.Event) -> None:
        started = self._log.elapsed()
        unhashed = []
        if precompiled:
            unhashed = self._header.use_flags(unit)
        elif threads > 1:
            unhashed = [f"--threads={threads}"]
        errors = ErrorFinder()
        command = compile_command(self._compilers, unit, unhashed)
        # A killed nvcc leaves its large intermediate files behind.
        shell = self._shell.with_variables({"TMPDIR": os.path.relpath(self._temporary, unit.folder)})
        finished = shell.attempt(
            command, timeout=_COMPILE_TIMEOUT, listed=False, stop=stop, on_line=errors.take
        )
        if stop.is_set():
            return
        if precompiled and not finished.ok:
            # Only the plain compilation may decide that a file is broken.
            self._compile(unit, False, threads, stop)
            return
        self._log.list_command(self._compilers.command(unit))
        self._finish(unit, "compiled" if finished.ok else "failed", started, finished, precompiled)
        if not finished.ok:
            self._log.say("\n".join(finished.lines[-_SHOWN_LINES:]))
            raise errors.failure(unit.source, finished.outcome, finished.lines)
        if finished.lines:
            self._log.say(finished.text, live=False)
        self._costs.learn(unit, finished.outcome.cpu_seconds, finished.outcome.peak_mib)

    def _finish(
        self,
        unit: Unit,
        outcome: Literal["cached", "compiled", "failed"],
        started: float,
        finished: Finished,
        precompiled: bool = False,
    ) -> None:
        seconds = round(self._log.elapsed() - started, 3)
        used = finished.outcome
        with self._lock:
            self._done.add(unit)
            self._log.findings.compilations.append(
                Compilation(
                    self._extensions[unit],
                    unit.source,
                    outcome,
                    started,
                    seconds,
                    round(used.cpu_seconds, 2),
                    used.peak_mib,
                    precompiled,
                )
            )
            count = f"[{len(self._done)}/{len(self._extensions)}]"
            self._log.say(f"{count} {outcome} {unit.source} in {seconds:.1f} s", live=outcome != "cached")
            if outcome != "cached":
                self._show_progress()

    def _show_progress(self) -> None:
        seconds = self._expected_seconds
        share = sum(seconds[unit] for unit in self._done) / sum(seconds.values())
        console.count(len(self._done), len(seconds), "files", share)
