"""The pytest plugin of a test phase. It writes down each event as it happens, so a crash loses nothing."""

from __future__ import annotations

import gc
import inspect
import json
import multiprocessing
import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, Generator, Iterator

import pytest

from dsci_payload.own_paths import OwnPaths
from dsci_payload.patches import find, patch
from dsci_payload.testing.budget import Budget
from dsci_payload.testing.debugger import show_own_files
from dsci_payload.testing.events import write_event
from dsci_payload.testing.forkserver import preload_forkserver
from dsci_payload.testing.other_phases import OtherPhases
from dsci_payload.testing.ranks import Reporter, report_child_processes

pytest_plugins = ["dsci_payload.testing.shards", "dsci_payload.testing.shared_memory"]

_LONGEST_TEXT = 20_000
_LONGEST_OUTPUT = 4000
_MOST_TESTS_ALONE = 200
_MOST_DISTRIBUTED_ALONE = 16
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_SYNTAX_ERROR = re.compile(r'File "(.+)", line (\d+)\n(?:.*\n)*(\w+Error: .*)')
# xdist's first line, with the path of its interpreter.
_WORKER = re.compile(r"\A\[gw\d+\] .*")


def pytest_addoption(parser: Any) -> None:
    # Until the tests are collected, nearly all is imports. Looking for garbage takes a fifth of the time.
    gc.disable()
    # An option rather than a variable, so that a pytest which a test starts does not inherit it.
    parser.addoption("--dsci-request", help="deepspeed-ci's JSON file for this run")


def pytest_itemcollected(item: Any) -> None:
    # As the events spell it. xdist could not send a name that is not UTF-8 either.
    name = item.nodeid.encode(errors="replace").decode()
    if name != item.nodeid:
        patch("_pytest.nodes:Node._nodeid", name, on=item)


def pytest_collection_finish() -> None:
    if "unit.common" in sys.modules:
        # Otherwise `_is_distributed` would say no to every test, in silence.
        find("unit.common:DistributedTest.is_dist_test")


def pytest_configure(config: Any) -> None:
    request = json.loads(Path(config.getoption("dsci_request")).read_bytes())
    config.pluginmanager.register(_ChosenTests(request))
    config.pluginmanager.register(_Watched(request))
    if request["budget"]:
        config.pluginmanager.register(Budget(request["events"], request["budget"]))
    if request["other_phases"]:
        config.pluginmanager.register(OtherPhases(request["events"], request["other_phases"]))
    if request["has_terminal"] and request["own_paths"]:
        config.pluginmanager.register(_OnTheTerminal(OwnPaths(*request["own_paths"])))
    if config.getoption("forked", False):
        config.pluginmanager.register(_Forked())
    if "pytest_timeout" in sys.modules:
        _end_ranks_on_timeout()
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(_Recorder(request, config))


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop() -> None:
    gc.freeze()
    gc.enable()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_teardown() -> None:
    """pytest would keep a failure's frames, and their GPU memory, until another test's body starts."""
    for name in ("last_type", "last_value", "last_traceback", "last_exc"):
        vars(sys).pop(name, None)


def _end_ranks_on_timeout() -> None:
    """pytest-timeout's thread ends only its own process, and hung ranks would keep their GPU memory."""

    def end_all(*arguments: Any) -> None:
        for child in multiprocessing.active_children():
            child.kill()
        stock(*arguments)

    stock = patch("pytest_timeout:timeout_timer", end_all)


class _OnTheTerminal:
    """With --pdb, pytest's output does not pass through deepspeed-ci, which shows the user's own paths."""

    def __init__(self, paths: OwnPaths) -> None:
        self._paths = paths

    def pytest_sessionstart(self, session: Any) -> None:
        def write(text: str, **style: Any) -> None:
            stock(self._paths.in_text(text), **style)

        stock = patch("_pytest._io:TerminalWriter.write", write, on=session.config.get_terminal_writer())


class _Forked:
    _has_failed = False

    def pytest_runtest_logreport(self, report: Any) -> None:
        """To show a traceback, inspect looks up the file of every module. Later forks inherit its cache."""
        if report.failed and not self._has_failed:
            self._has_failed = True
            with suppress(Exception):
                inspect.getmodule(sys._getframe(), "a file that is not in the cache")

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self) -> Generator[None, Any, None]:
        """pytest-forked turns `pytest.exit` into a bare exit status, which loses the reason."""
        outcome = yield
        if outcome.excinfo and isinstance(outcome.excinfo[1], pytest.exit.Exception):
            outcome.force_exception(
                pytest.fail.Exception(f"pytest.exit: {outcome.excinfo[1]}", pytrace=False)
            )

    pytest_runtest_setup = pytest_runtest_call


class _Watched:
    """Says which process is at what, so that deepspeed-ci can hold it to its deadline from outside."""

    def __init__(self, request: dict[str, Any]) -> None:
        paths = OwnPaths(*request["own_paths"]) if request["own_paths"] else None
        self._reporter = Reporter(
            request["events"], request["stacks"], os.getpid(), request["keyboard"], paths
        )
        self._has_terminal = request["has_terminal"]
        self._reporter.offer_stack()
        report_child_processes(self._reporter)

    def pytest_sessionstart(self) -> None:
        if self._has_terminal:
            show_own_files(self._reporter.own_paths)
        else:
            self._reporter.offer_debugger()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: Any) -> Iterator[None]:
        is_file = isinstance(collector, pytest.Module)
        if is_file:
            self._reporter.write("importing", id=collector.nodeid, file=str(collector.fspath))
        yield
        if is_file:
            self._reporter.write("imported", id=collector.nodeid)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: Any) -> Iterator[None]:
        self._reporter.write("began", id=item.nodeid, distributed=_is_distributed(item))
        yield
        self._reporter.write("ended")

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_setup(self) -> Iterator[None]:
        if os.getpid() != self._reporter.worker:
            self._reporter.offer_stack()
            self._reporter.write("forked")
        yield


class _ChosenTests:
    """Keeps the tests that the request chooses, and names them. It runs wherever tests are collected."""

    def __init__(self, request: dict[str, Any]) -> None:
        self._request = request
        self._imported = False

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, config: Any, items: list[Any]) -> Iterator[None]:
        collected = {item.nodeid for item in items}
        # After markers, -k, the split into shards and every other plugin have chosen.
        yield
        request = self._request
        chosen = {item.nodeid for item in items}
        if request["only"]:
            chosen &= _standing_for(set(request["only"]), collected)
        chosen -= set(request["done"])
        items[:] = [item for item in items if item.nodeid in chosen]
        if request["only_if_few"] and _are_many(items):
            write_event(request["events"], "many", count=len(items))
            items.clear()
            return
        worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
        if request["order"]:
            by_name = {item.nodeid: item for item in items}
            items[:] = [by_name[name] for name in request["order"][worker] if name in by_name]
        if worker == 0 or request["order"]:
            write_event(request["events"], "selected", ids=[item.nodeid for item in items])
        for item in items:
            if reason := request["skips"].get(getattr(item, "originalname", None)):
                item.add_marker(pytest.mark.skip(reason=reason))
        self.pytest_runtest_logfinish()
        if request["preload"] and items:
            shares_server = config.getoption("forked", False) and len(items) > 1
            preload_forkserver(shares_server, request["preload_refusal"])

    def pytest_runtest_logfinish(self) -> None:
        module = sys.modules.get("deepspeed")
        if module and not self._imported:
            self._imported = True
            write_event(self._request["events"], "deepspeed", file=module.__file__ or "")


def _standing_for(names: set[str], collected: set[str]) -> set[str]:
    """A name that is no test now stands for the rest of its function, or else of its file or folder."""
    found = names & collected
    for name in names - collected:
        file = name.partition("::")[0]
        function = {test for test in collected if test.partition("[")[0] == name.partition("[")[0]}
        found |= function or {test for test in collected if test.startswith((f"{file}::", f"{file}/"))}
    return found


def _is_distributed(item: Any) -> bool:
    return bool(getattr(getattr(item, "cls", None), "is_dist_test", False))


def _are_many(items: list[Any]) -> bool:
    """Whether xdist's workers are worth their start, in which each imports everything again."""
    return len(items) > _MOST_TESTS_ALONE or sum(map(_is_distributed, items)) > _MOST_DISTRIBUTED_ALONE


class _Recorder:
    """Runs in the one process that sees every result."""

    def __init__(self, request: dict[str, Any], config: Any) -> None:
        self._request = request
        self._root = Path(str(config.rootdir))

    def pytest_runtest_logstart(self, nodeid: str, location: Any) -> None:
        file = str(self._root / nodeid.partition("::")[0])
        write_event(self._request["events"], "start", id=nodeid, file=file, line=(location[1] or 0) + 1)

    def pytest_runtest_logreport(self, report: Any) -> None:
        self._result(report, report.when, report.duration)

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            self._result(report, "collect", 0.0)

    def pytest_keyboard_interrupt(self, excinfo: Any) -> None:
        write_event(self._request["events"], "stopped", message=str(excinfo.value) or excinfo.typename)
        if self._request["has_terminal"]:
            write_event(self._request["events"], "quit")

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, error: Any) -> None:
        if error:
            write_event(self._request["events"], "worker_died")

    def pytest_sessionfinish(self, session: Any) -> None:
        limit = session.config.getoption("maxfail")
        if (limit and session.testsfailed >= limit) or (session.shouldstop and session.testsfailed):
            write_event(self._request["events"], "enough")

    def _result(self, report: Any, when: str, seconds: float) -> None:
        file = str(self._root / report.nodeid.partition("::")[0])
        facts = {
            "id": report.nodeid,
            "when": when,
            "outcome": report.outcome,
            "seconds": seconds,
            "file": file,
        }
        if report.skipped:
            reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else ""
            expected = getattr(report, "wasxfail", None)
            facts["message"] = (
                reason.replace("Skipped: ", "", 1) if expected is None else f"xfail: {expected}"
            )
        elif report.failed:
            facts.update(_failure(report, file))
        write_event(self._request["events"], "result", **facts)


def _failure(report: Any, file: str) -> dict[str, Any]:
    text = _WORKER.sub("", _COLOUR.sub("", report.longreprtext[-_LONGEST_TEXT:])).lstrip("\n").rstrip()
    crash = getattr(report.longrepr, "reprcrash", None)
    if crash:
        message, path, line = crash.message, crash.path, crash.lineno
    else:
        # --forked and collection errors leave only the text.
        last = text.rpartition("\n")[2]
        blocks = re.findall(r"(?:^E(?: .*)?\n?)+", text, re.MULTILINE)
        message = re.sub(r"(?m)^E *", "", blocks[-1]).strip() if blocks else last
        place = re.match(r"(.+):(\d+): ", last)
        if syntax_error := _SYNTAX_ERROR.fullmatch(message):
            place, message = syntax_error, syntax_error[3]
        path, line = (os.path.abspath(place[1]), int(place[2])) if place else ("", 0)
    return {
        "message": _COLOUR.sub("", message[:_LONGEST_TEXT]),
        "text": text,
        "output": (report.capstdout + report.capstderr)[-_LONGEST_OUTPUT:],
        "line": line if path == file else 0,
    }
