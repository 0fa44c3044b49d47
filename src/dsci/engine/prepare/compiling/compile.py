"""Compiling the sources of many extensions from one pool."""

import os
import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Literal

from dsci.engine.core.run import Finished, Run
from dsci.engine.prepare.compiling.cache import Compilers
from dsci.engine.prepare.compiling.costs import Costs
from dsci.engine.prepare.compiling.diagnostics import ErrorFinder
from dsci.engine.prepare.compiling.headers import FEWEST_USERS, TorchHeader
from dsci.engine.prepare.compiling.pool import Task, run_pool
from dsci.engine.prepare.compiling.twins import borrow_object, find_twins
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


def compile_units(run: Run, compilers: Compilers, extensions: Mapping[Unit, str]) -> None:
    """`extensions` names the extension that each unit belongs to."""
    if extensions:
        with console.progress("Compiling", len(extensions)) as advance:
            _Compiler(run, compilers, extensions, advance).compile_all()


class _Compiler:
    def __init__(
        self, run: Run, compilers: Compilers, extensions: Mapping[Unit, str], advance: Callable[[], None]
    ) -> None:
        self._run = run
        self._compilers = compilers
        self._extensions = extensions
        self._advance = advance
        self._costs = Costs(run.plan.home)
        self._header = TorchHeader(run, compilers)
        self._done: set[Unit] = set()
        self._lock = threading.Lock()

    def compile_all(self) -> None:
        for unit in self._extensions:
            (unit.folder / unit.output).parent.mkdir(parents=True, exist_ok=True)
            if not unit.cuda:
                self._header.prepare(unit)
        if self._compilers.ccache:
            run_tasks([Task(partial(self._look_up, unit)) for unit in self._extensions])
        missed = [unit for unit in self._extensions if unit not in self._done]
        self._run.say(
            f"{len(self._done)} of {len(self._extensions)} files are cached; compiling {len(missed)}."
        )
        # With a core for nearly every file, waiting for a header or a twin takes longer than it saves.
        crowded = len(missed) > 2 * pool_size()
        headers = self._header_tasks([unit for unit in missed if crowded and not unit.cuda])
        twins = find_twins(
            unit for unit in missed if crowded and unit not in headers and self._compilers.ccache
        )
        tasks: dict[Unit, Task] = {}
        for unit in missed:
            cost = self._costs.of(unit)
            work, after = partial(self._compile, unit, unit in headers), headers.get(unit)
            if unit in twins:
                work, after = partial(self._compile_twin, unit, twins[unit]), tasks[twins[unit]]
            tasks[unit] = Task(work, cost.seconds, cost.peak_mib, unit.architecture_count, after)
        try:
            run_tasks([*set(headers.values()), *tasks.values()])
        finally:
            self._costs.save()

    def _header_tasks(self, units: list[Unit]) -> dict[Unit, Task]:
        """For each unit that gains from a precompiled header, the task that makes it."""
        groups = defaultdict(list)
        # -fpch-deps is gcc's.
        for unit in units if "gcc" in self._run.record.toolchain["c++"] else ():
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
        started = self._run.elapsed()
        finished = self._run.attempt(
            self._compilers.command(unit),
            cwd=unit.folder,
            variables=self._compilers.variables(unit, lookup_only=True),
            timeout=300,
            listed=False,
            stop=stop,
        )
        if finished.ok:
            self._finish(unit, "cached", started, finished)

    def _precompile(self, users: list[Unit], _threads: int, stop: threading.Event) -> None:
        """If this fails, gcc reads the header's text instead, and the error shows where it belongs."""
        started = self._run.elapsed()
        command = self._header.command(users[0])
        if self._run.attempt(command, cwd=users[0].folder, live=False, stop=stop).ok:
            seconds = self._run.elapsed() - started
            self._run.say(f"Precompiled torch's header for {len(users)} files in {seconds:.0f} s.")

    def _compile_twin(self, unit: Unit, compiled: Unit, threads: int, stop: threading.Event) -> None:
        started = self._run.elapsed()
        if borrow_object(unit, compiled):
            # With `true` for a compiler, ccache stores the copy.
            variables = {**self._compilers.variables(unit), "CCACHE_PREFIX": "true"}
            command = self._compilers.command(unit)
            finished = self._run.attempt(
                command, cwd=unit.folder, variables=variables, listed=False, stop=stop
            )
            if finished.ok:
                self._finish(unit, "cached", started, finished)
                return
        self._compile(unit, False, threads, stop)

    def _compile(self, unit: Unit, precompiled: bool, threads: int, stop: threading.Event) -> None:
        started = self._run.elapsed()
        unhashed = self._header.use_flags(unit) if precompiled else [f"--threads={threads}"] * (threads > 1)
        errors = ErrorFinder()
        command = self._compilers.command(unit)
        finished = self._run.attempt(
            command,
            cwd=unit.folder,
            variables={**self._compilers.variables(unit, unhashed), "TMPDIR": self._temporary(unit)},
            timeout=_COMPILE_TIMEOUT,
            listed=False,
            stop=stop,
            on_line=errors.take,
        )
        if stop.is_set():
            return
        if precompiled and not finished.ok:
            # Only the plain compilation may decide that a file is broken.
            self._compile(unit, False, threads, stop)
            return
        self._run.list_command(command)
        self._finish(unit, "compiled" if finished.ok else "failed", started, finished, precompiled)
        if not finished.ok:
            self._run.say("\n".join(finished.lines[-_SHOWN_LINES:]))
            raise errors.failure(unit.source, finished.outcome, finished.lines)
        if finished.lines:
            self._run.say(finished.text, live=False)
        self._costs.learn(unit, finished.outcome.cpu_seconds, finished.outcome.peak_mib)

    def _temporary(self, unit: Unit) -> str:
        """A killed nvcc leaves its large intermediate files behind."""
        return os.path.relpath(self._run.plan.workspace.temporary, unit.folder)

    def _finish(
        self,
        unit: Unit,
        outcome: Literal["cached", "compiled", "failed"],
        started: float,
        finished: Finished,
        precompiled: bool = False,
    ) -> None:
        seconds = round(self._run.elapsed() - started, 3)
        used = finished.outcome
        with self._lock:
            self._done.add(unit)
            self._run.record.compilations.append(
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
            self._run.say(f"{count} {outcome} {unit.source} in {seconds:.1f} s", live=outcome != "cached")
            self._advance()
