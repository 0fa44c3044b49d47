"""Starting pytest once, with the plugin's request and under the tests' deadline."""

import json
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path

from dsci.engine.actions.testing.chosen import ChosenTests
from dsci.engine.actions.testing.command import events_file, pytest_command, request_file
from dsci.engine.actions.testing.deadlines import Deadlines
from dsci.engine.actions.testing.durations import read_durations
from dsci.engine.actions.testing.empty_phases import phases_alike
from dsci.engine.actions.testing.events import PytestRun
from dsci.engine.actions.testing.explain import conclude
from dsci.engine.actions.testing.live_output import LiveOutput
from dsci.engine.actions.testing.preloader import Preloader
from dsci.engine.core.payload import patches_checked
from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import Command, Finished
from dsci.engine.prepare.prepared import Prepared
from dsci.engine.prepare.projects.jit_locks import no_abandoned_locks
from dsci.host.actions import in_ci
from dsci.host.console import without_colour
from dsci.host.files import empty_folder
from dsci.model.case import JOB_WAS_ENDED
from dsci.model.errors import Cancelled
from dsci.model.job import DEEPSPEED, Phase


class Launcher:
    def __init__(self, prepared: Prepared, phase: Phase) -> None:
        self._prepared = prepared
        self._phase = phase
        workspace = prepared.plan.workspace
        self.root = workspace.tree(phase.project)
        self.folder = self.root / phase.folder
        self._events = events_file(prepared.plan)
        self._output = LiveOutput(prepared, phase)
        self._preloader = Preloader(prepared, phase)
        self._stacks = workspace.temporary / "stacks"
        self._preload_refusal = workspace.temporary / "preload.refusal"

    def new_run(self) -> PytestRun:
        self._events.write_bytes(b"")
        empty_folder(self._stacks)
        return PytestRun(self._events)

    def run_pytest(
        self, run: PytestRun, chosen: ChosenTests, workers: int, only_if_few: bool = False
    ) -> Finished:
        """`run` gets pytest's events, even if the job is ended meanwhile.

        With `only_if_few`, tests that are worth xdist's workers are only counted.
        """
        finished = self._run_once(run, chosen, workers, only_if_few)
        while self._preloader.wants_a_restart(run):
            run.start_over()
            finished = self._run_once(run, chosen, workers, only_if_few)
        if run.quit:
            raise Cancelled("The run was ended from the debugger.")
        if self._preload_refusal.exists():
            self._prepared.shell.log.note(
                "Importing DeepSpeed starts CUDA here, so the tests' forkserver preloaded nothing."
            )
        return finished

    def _run_once(self, run: PytestRun, chosen: ChosenTests, workers: int, only_if_few: bool) -> Finished:
        prepared, plan, shell = self._prepared, self._prepared.plan, self._prepared.shell
        # Unlike msgspec, json can spell a checkout's path that is not UTF-8.
        request_file(plan).write_text(json.dumps(self._request(chosen, only_if_few)))
        self._output.start_run()
        show_progress = partial(self._output.tell, run)
        deadlines = Deadlines(run, self._stacks, plan.test_timeout, shell.log.say, show_progress)
        with _scratch_folder(plan, shell.log.folder.name[-4:], lambda: _has_failure(run)) as scratch:
            command = self._preloader.serving(pytest_command(prepared, self._phase, chosen, workers, scratch))
            try:
                with no_abandoned_locks(prepared), deadlines.enforced():
                    finished = self._start(command, deadlines.stalled)
            except BaseException:
                conclude(run, JOB_WAS_ENDED, [], self.root)
                raise
            run.ending = f"pytest was stopped: {run.stopped}" if run.stopped else f"pytest {finished.outcome}"
            conclude(run, run.ending, list(map(without_colour, finished.lines[-40:])), self.root)
        if not run.doubt:
            show_progress()
        return finished

    def _start(self, command: Command, stop: threading.Event) -> Finished:
        typed = self._prepared.plan.pytest
        with patches_checked(self._prepared.shell, self._events.with_suffix(".missing")) as shell:
            if typed.debugs:
                return shell.attach(command, stop)
            return shell.attempt(command, stop=stop, told=typed.shows_output)

    def _request(self, chosen: ChosenTests, only_if_few: bool) -> dict[str, object]:
        plan = self._prepared.plan
        shard = chosen.shard
        durations = read_durations(plan.pins, plan.job.name, plan.workspace.tree(DEEPSPEED)) if shard else {}
        devices = plan.device_count(self._prepared.hardware)
        return {
            "only": chosen.only,
            "done": chosen.done,
            "order": chosen.order,
            "budget": chosen.budget and asdict(chosen.budget),
            "only_if_few": only_if_few,
            "events": str(self._events),
            "stacks": str(self._stacks),
            "keyboard": f"/proc/{os.getpid()}/fd/0",
            "has_terminal": plan.pytest.debugs,
            "other_phases": phases_alike(plan, self._phase),
            "shard": shard,
            "durations": durations.get(self._phase.name, {}),
            "skips": {
                test.name: f"not enough GPUs are available: {test.devices} required, {devices} available"
                for test in self._phase.multi_device_tests
                if test.devices > devices
            },
            "preload": plan.preloads,
            "stand_in": self._preloader.stand_in("child"),
            "own_paths": plan.own_paths,
            "preload_refusal": str(self._preload_refusal),
        }


def _has_failure(run: PytestRun) -> bool:
    return any(case.outcome == "failed" for case in run.finished.values())


@contextmanager
def _scratch_folder(plan: Plan, run: str, has_failure: Callable[[], bool]) -> Iterator[Path]:
    """For the tests' temporary files. Those of failed tests stay until the job's next tests start."""
    register = plan.workspace.root / "test-files"
    register.mkdir(exist_ok=True)
    for earlier in register.iterdir():
        if not earlier.name.startswith(run):
            _discard(earlier)
    elsewhere = os.environ.get("DSCI_SCRATCH")
    folder = entry = Path(tempfile.mkdtemp(prefix="dsci-" if elsewhere else run, dir=elsewhere or register))
    if elsewhere:
        entry = register / f"{run}{folder.name}"
        entry.symlink_to(folder)
    try:
        yield folder
    finally:
        # Nobody can look at a runner's files, and its workspace may not last to delete them.
        if in_ci() or not has_failure():
            _discard(entry)


def _discard(entry: Path) -> None:
    shutil.rmtree(entry.resolve(), ignore_errors=True)
    if entry.is_symlink():
        entry.unlink()
