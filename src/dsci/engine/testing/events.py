"""What one pytest process did, from the events that the plugin wrote."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import msgspec


@dataclass
class Case:
    id: str
    file: str
    line: int = 0
    # Until its own body has run and passed.
    outcome: str = "skipped"
    seconds: float = 0.0
    message: str = "it was never called"
    text: str = ""
    # The first failure's message, if it passed when tried again.
    flaky: str = ""
    # A file that could not be collected, rather than a test.
    is_file: bool = False


@dataclass
class _Event:
    event: str
    id: str = ""
    ids: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    when: str = ""
    outcome: str = ""
    seconds: float = 0.0
    message: str = ""
    text: str = ""
    file: str = ""
    line: int = 0


@dataclass
class Session:
    # None if collection never finished.
    selected: list[str] | None = None
    finished: dict[str, Case] = field(default_factory=dict)
    # Tests that were running, and files being imported, when the process ended.
    interrupted: dict[str, Case] = field(default_factory=dict)
    deepspeed: set[str] = field(default_factory=set)
    split: str = ""
    files_of_all_shards: list[str] = field(default_factory=list)
    # Why something called pytest.exit.
    stopped: str = ""
    reached_maxfail: bool = False

    def take(self, event: _Event) -> None:
        match event.event:
            case "selected":
                self.selected = event.ids
            case "start" | "importing":
                is_file = event.event == "importing"
                self.interrupted[event.id] = Case(event.id, event.file, event.line, is_file=is_file)
            case "imported":
                self.interrupted.pop(event.id, None)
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

    def _result(self, event: _Event) -> None:
        case = self.interrupted.get(event.id) or self.finished.get(event.id)
        case = case or Case(event.id, event.file, is_file=event.when == "collect")
        case.seconds += event.seconds
        if case.outcome != "failed" and (event.outcome in ("failed", "skipped") or event.when == "call"):
            case.outcome, case.line = event.outcome, event.line or case.line
            case.message, case.text = event.message, event.text
        # A test whose process crashed gets one report, for no stage.
        if event.when not in ("setup", "call"):
            self.interrupted.pop(event.id, None)
            self.finished[event.id] = case


def read_session(path: Path) -> Session:
    session = Session()
    with path.open("rb") as lines:
        # A line without its end was cut off by a kill.
        for line in lines:
            if line.endswith(b"\n"):
                session.take(msgspec.convert(json.loads(line), _Event))
    return session
