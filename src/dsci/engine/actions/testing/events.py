"""What one pytest and its processes did, from the events that the plugin wrote."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from dsci.model.case import Case, ChildError, Frame, Outcome
from dsci.model.record import Cause, Compilation


@dataclass
class Activity:
    """A test that a worker runs, or a file that it imports."""

    id: str
    worker: int
    # Empty for a test.
    imported_file: str = ""
    distributed: bool = False
    # The test's own process, if the worker forked one.
    fork: int = 0
    # The processes that it started, and that have not come to their end.
    children: set[int] = field(default_factory=set)
    errors: list[ChildError] = field(default_factory=list)
    rank_died: bool = False
    # Why deepspeed-ci ended it, and where its processes stood.
    overdue: str = ""
    stacks: str = ""
    debugged: bool = False

    @property
    def is_file(self) -> bool:
        return bool(self.imported_file)


@dataclass
class _Event:
    event: str
    id: str = ""
    ids: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    when: str = ""
    outcome: Outcome = "passed"
    seconds: float = 0.0
    message: str = ""
    text: str = ""
    file: str = ""
    line: int = 0
    worker: int = 0
    pid: int = 0
    rank: str = ""
    distributed: bool = False
    output: str = ""
    count: int = 0
    status: int = 0
    compilation: Compilation | None = None
    cause: Cause | None = None
    frames: list[Frame] = field(default_factory=list)


@dataclass
class PytestRun:
    events: Path
    bytes_read: int = 0
    # None if collection never finished.
    selected: list[str] | None = None
    finished: dict[str, Case] = field(default_factory=dict)
    # Selected tests for which a budget left no time.
    unreached: set[str] = field(default_factory=set)
    # Tests that were running, and files being imported, when the process ended.
    interrupted: dict[str, Case] = field(default_factory=dict)
    # In the order they began.
    activities: list[Activity] = field(default_factory=list)
    # What the plugins want the report to say.
    notes: set[str] = field(default_factory=set)
    # By the process id of the worker.
    under_way: dict[int, Activity] = field(default_factory=dict)
    # By process id.
    ranks: dict[int, str] = field(default_factory=dict)
    deepspeed: set[str] = field(default_factory=set)
    split: str = ""
    files_of_all_shards: list[str] = field(default_factory=list)
    # Why something called pytest.exit.
    stopped: str = ""
    reached_maxfail: bool = False
    # How pytest ended, in words.
    ending: str = ""
    # The status that pytest's own code ended with. Python's exit handlers come after that.
    returned: int | None = None
    # If Python then had to be ended: after how long, and whether it only waited for threads or processes.
    ended_after: float = 0.0
    only_waited: bool = False
    stack_at_exit: str = ""
    dead_workers: int = 0
    # How many tests it found, if it ran none because they are worth xdist's workers.
    many: int = 0
    # The later phases that hold none of the collected tests.
    empty_phases: list[str] = field(default_factory=list)
    # What debuggers have said, and whether the user has quit one.
    debugger_output: list[str] = field(default_factory=list)
    quit: bool = False
    # The sources that tests began to compile, and what came of each.
    compiling: list[str] = field(default_factory=list)
    compilations: list[Compilation] = field(default_factory=list)
    # By op: the first error of its compiler.
    compiler_errors: dict[str, Cause] = field(default_factory=dict)
    # For each preloader that had to start, why the earlier one did not serve, if there was one.
    preloads: list[str] = field(default_factory=list)
    # Why pytest was not forked from the preloader, and why one that was has ended before its first test.
    why_cold: str = ""
    doubt: str = ""
    is_recipe_outdated: bool = False
    why_children_cold: set[str] = field(default_factory=set)
    # By the process id of a stand-in: the fork that does its work.
    forks: dict[int, int] = field(default_factory=dict)

    def start_over(self) -> None:
        self.events.write_bytes(b"")
        vars(self).update(vars(PytestRun(self.events)))

    def read_new_events(self) -> None:
        with self.events.open("rb") as lines:
            lines.seek(self.bytes_read)
            for line in lines:
                # A line without its end is still being written, or was cut off by a kill.
                if not line.endswith(b"\n"):
                    break
                self.bytes_read += len(line)
                self._take(msgspec.convert(json.loads(line), _Event))

    def _take(self, event: _Event) -> None:
        match event.event:
            case "selected":
                self.selected = [*(self.selected or ()), *event.ids]
            case "start":
                self.interrupted[event.id] = _unfinished(event)
            case "importing":
                self.interrupted[event.id] = _unfinished(event, is_file=True)
                self._begin(Activity(event.id, event.worker, imported_file=event.file))
            case "imported":
                self.interrupted.pop(event.id, None)
                self.under_way.pop(event.worker, None)
            case "began":
                self._begin(Activity(event.id, event.worker, distributed=event.distributed))
            case "ended":
                self.under_way.pop(event.worker, None)
            case "unreached":
                self.unreached.add(event.id)
            case "result":
                self._result(event)
            case "deepspeed":
                self.deepspeed.add(event.file)
            case "split":
                self.split, self.files_of_all_shards = event.message, event.files
            case "stopped":
                self.stopped = event.message
            case "enough":
                self.reached_maxfail = True
            case "returned":
                self.returned = event.status
            case "exit_waited" | "exit_hung":
                self.ended_after, self.stack_at_exit = event.seconds, event.text
                self.only_waited = event.event == "exit_waited"
            case "worker_died":
                self.dead_workers += 1
            case "note":
                self.notes.add(event.message)
            case "many":
                self.many = event.count
            case "empty_phases":
                self.empty_phases = event.ids
            case "debugger":
                self.debugger_output.append(event.text)
                if activity := self.under_way.get(event.worker):
                    activity.debugged = True
            case "quit":
                self.quit = True
            case "compiling":
                self.compiling.append(f"{event.file} for the op {event.id}")
            case "compiled" if event.compilation:
                self.compilations.append(event.compilation)
                if event.cause:
                    self.compiler_errors.setdefault(event.compilation.extension, event.cause)
            case "preloading":
                self.preloads.append(event.message)
            case "cold":
                self.why_cold = event.message
            case "cold_child":
                self.why_children_cold.add(event.message)
            case "doubt" | "outdated":
                self.doubt, self.is_recipe_outdated = event.message, event.event == "outdated"
            case "stand_in":
                self.forks[event.pid] = event.worker
            case "rank":
                self.ranks[event.pid] = event.rank
            case _ if event.worker in self.under_way:
                self._from_child(event, self.under_way[event.worker])

    def _begin(self, activity: Activity) -> None:
        self.activities.append(activity)
        self.under_way[activity.worker] = activity

    def _from_child(self, event: _Event, activity: Activity) -> None:
        match event.event:
            case "forked":
                activity.fork = event.pid
                activity.children.discard(event.pid)
            case "child":
                activity.children.add(event.pid)
                self.ranks.pop(event.pid, None)
            case "child_done":
                activity.children.discard(event.pid)
            case "raised":
                rank = self.ranks.get(event.pid, "")
                activity.errors.append(ChildError(rank, event.message, event.text, event.frames, event.count))

    def _result(self, event: _Event) -> None:
        if event.when == "collect" and event.id in self.finished:
            # Each of xdist's workers reports the same file.
            return
        case = self.interrupted.get(event.id) or self.finished.get(event.id)
        case = case or _unfinished(event, is_file=event.when == "collect")
        case.seconds += event.seconds
        if event.outcome == "failed":
            case.fail(event.message, event.text, event.line)
            case.output = event.output
        elif case.outcome != "failed" and (event.outcome == "skipped" or event.when == "call"):
            case.outcome, case.message = event.outcome, event.message
        # A test whose process crashed gets one report, for no stage.
        if event.when not in ("setup", "call"):
            self.interrupted.pop(event.id, None)
            if event.id not in self.unreached or case.outcome == "failed":
                self.finished[event.id] = case


def _unfinished(event: _Event, is_file: bool = False) -> Case:
    """A test counts as skipped until its own body has run and passed."""
    message = "it was never called"
    return Case(
        event.id, outcome="skipped", message=message, file=event.file, line=event.line, is_file=is_file
    )
