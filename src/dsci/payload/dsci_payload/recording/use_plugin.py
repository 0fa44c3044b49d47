"""The pytest plugin of `--record-use`. It says who is using the code at each moment."""

from __future__ import annotations

import multiprocessing
from contextlib import ExitStack, contextmanager
from typing import Any, Generator, Iterator

import pytest

from dsci_payload.patches import find
from dsci_payload.recording import recorder
from dsci_payload.recording.leftovers import Leftovers
from dsci_payload.recording.lookups import note_words
from dsci_payload.recording.use import BETWEEN_TESTS, charged_to, key_of, note, switch_to

_shared_fixtures: set[str] = set()
# Processes that outlived the test that started them, as a reused pool of ranks does, each with that test.
_survivors: dict[Any, str] = {}
_leftovers = Leftovers()


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: Any) -> None:
    recorder.probe_imports_of_pytest(early_config)


def pytest_collection_modifyitems() -> None:
    # Before the shared forkserver starts: a test whose variables differ from that server's gets its own.
    recorder.note_usual_variables()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_finish() -> None:
    """This is the moment of the snapshot, which sees nothing later."""
    switch_to(BETWEEN_TESTS)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtestloop(session: Any) -> Iterator[None]:
    # A forked test leaves nothing.
    if not session.config.getoption("forked", False):
        for module in list(recorder.modules):
            _leftovers.watch_module(module)
        recorder.after_import.append(_leftovers.watch_module)
        _leftovers.watch_variables()
    switch_to(BETWEEN_TESTS)
    yield


@contextmanager
def _used_by(kind: str, name: str) -> Iterator[None]:
    with charged_to(key_of(kind, name)):
        note(kind, name.encode("unicode_escape").decode())
        yield
        _leftovers.note_changes()


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_protocol(item: Any) -> Iterator[None]:
    with _used_by("test", item.nodeid):
        # A parameter may be a name for `monkeypatch.setattr`, or a key of a configuration.
        note_words(item.nodeid.partition("[")[2])
        for child in multiprocessing.active_children():
            if child in _survivors:
                note("with", _survivors[child])
        yield
    for child in multiprocessing.active_children():
        _survivors.setdefault(child, key_of("test", item.nodeid))


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_fixture_setup(fixturedef: Any, request: Any) -> Generator[None, Any, None]:
    """A fixture that tests share is set up in only the first of them, and cleaned up in the last."""
    # Each forked test sets up its own. Shared, one would charge all its users with what any of them loads.
    if fixturedef.scope == "function" or request.config.getoption("forked", False):
        yield
        return
    name, clean_up = fixturedef.argname, ExitStack()
    _shared_fixtures.add(name)
    # Finalizers run last to first.
    request.addfinalizer(clean_up.close)
    with _used_by("fixture", name):
        outcome = yield
        _note_shared_fixtures(request)
    if not outcome.excinfo:
        _leftovers.watch("", {name: outcome.get_result()})
    request.addfinalizer(lambda: clean_up.enter_context(_used_by("fixture", name)))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_teardown(item: Any) -> None:
    # The request also knows the fixtures that were asked for by name, as DistributedTest does.
    request = find("_pytest.python:Function._request", on=item) if isinstance(item, pytest.Function) else item
    _note_shared_fixtures(request)


def _note_shared_fixtures(request: Any) -> None:
    for name in _shared_fixtures.intersection(getattr(request, "fixturenames", ())):
        note("with", key_of("fixture", name))
        note("named", name)
