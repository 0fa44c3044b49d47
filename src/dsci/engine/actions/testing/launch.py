"""Starting pytest once, with the plugin's request and under the tests' deadline."""

import os
import threading
from dataclasses import asdict, dataclass, field
from functools import partial

import msgspec

from dsci.engine.actions.testing.command import events_file, pytest_command, request_file
from dsci.engine.actions.testing.deadlines import Deadlines
from dsci.engine.actions.testing.durations import read_durations
from dsci.engine.actions.testing.empty_phases import phases_alike
from dsci.engine.actions.testing.events import Session
from dsci.engine.actions.testing.explain import conclude
from dsci.engine.actions.testing.news import News
from dsci.engine.actions.testing.order import Order
from dsci.engine.actions.testing.scratch import scratch_folder
from dsci.engine.core.shell import Command, Finished
from dsci.engine.prepare.prepared import Prepared
from dsci.engine.prepare.projects.jit_locks import no_abandoned_locks
from dsci.engine.prepare.sources.targets import Selection
from dsci.host.files import empty_folder
from dsci.model.errors import Cancelled
from dsci.model.job import DEEPSPEED, Phase


@dataclass(frozen=True)
class Choice:
    """Which of the collected tests one start of pytest runs."""

    only: list[str] = field(default_factory=list)
    done: list[str] = field(default_factory=list)
    order: Order = field(default_factory=list)
    # If they are many, it only counts them.
    only_if_few: bool = False


class Launcher:
    def __init__(self, prepared: Prepared, phase: Phase) -> None:
        self._prepared = prepared
        self._phase = phase
        workspace = prepared.plan.workspace
        self.root = workspace.tree(phase.project)
        self.folder = self.root / phase.folder
        self._events = events_file(prepared.plan)
        self._news = News(prepared, phase)
        self._stacks = workspace.temporary / "stacks"
        self._preload_refusal = workspace.temporary / "preload.refusal"

    def new_session(self) -> Session:
        self._events.write_bytes(b"")
        empty_folder(self._stacks)
        return Session(self._events)

    def run(self, session: Session, selection: Selection, workers: int, choice: Choice) -> Finished:
        """Fills `session`, even if the job is ended meanwhile."""
        prepared, plan, shell = self._prepared, self._prepared.plan, self._prepared.shell
        request_file(plan).write_bytes(msgspec.json.encode(self._request(choice)))
        self._news.start_session()
        tell_news = partial(self._news.tell, session)
        deadlines = Deadlines(session, self._stacks, plan.test_timeout, shell.log.say, tell_news)
        with scratch_folder(plan, shell.log.folder.name[-4:], lambda: _has_failure(session)) as scratch:
            command = pytest_command(prepared, self._phase, selection, workers, scratch, bool(choice.order))
            try:
                with no_abandoned_locks(prepared), deadlines.enforced():
                    finished = self._start(command, deadlines.stalled)
            except BaseException:
                conclude(session, "the job was ended", [], self.root)
                raise
            session.ending = (
                f"pytest was stopped: {session.stopped}" if session.stopped else f"pytest {finished.outcome}"
            )
            conclude(session, session.ending, finished.lines[-40:], self.root)
        tell_news()
        if session.quit:
            raise Cancelled("The run was ended from the debugger.")
        if self._preload_refusal.exists():
            shell.log.note(
                "Importing DeepSpeed starts CUDA here, so the tests' forkserver preloaded nothing."
            )
        return finished

    def _start(self, command: Command, stop: threading.Event) -> Finished:
        shell, manner = self._prepared.shell, self._prepared.plan.manner
        if manner.debugs:
            return shell.attach(command, stop)
        return shell.attempt(command, stop=stop, told=manner.shows_output)

    def _request(self, choice: Choice) -> dict[str, object]:
        plan = self._prepared.plan
        shard = plan.options.shard
        durations = read_durations(plan.pins, plan.job.name, plan.workspace.tree(DEEPSPEED)) if shard else {}
        devices = plan.device_count(self._prepared.hardware)
        return {
            **asdict(choice),
            "events": str(self._events),
            "stacks": str(self._stacks),
            "keyboard": f"/proc/{os.getpid()}/fd/0",
            "has_terminal": plan.manner.debugs,
            "other_phases": phases_alike(plan, self._phase),
            "shard": shard,
            "durations": durations.get(self._phase.name, {}),
            "skips": {
                test.name: f"not enough GPUs are available: {test.devices} required, {devices} available"
                for test in self._phase.multi_device_tests
                if test.devices > devices
            },
            "preload": plan.options.preload and plan.runs_on.allows_preloading,
            "preload_refusal": str(self._preload_refusal),
        }


def _has_failure(session: Session) -> bool:
    return any(case.outcome == "failed" for case in session.finished.values())
