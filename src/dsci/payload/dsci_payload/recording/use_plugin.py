"""The pytest plugin of `--record-use`. It tells `use` who is using the code at each moment."""

from __future__ import annotations

import multiprocessing
from contextlib import contextmanager
from typing import Any, Iterator

import pytest

from dsci_payload.recording.use import key_of, note, switch_to

_shared_fixtures: set[str] = set()
# Processes that outlived the test that started them, as a reused pool of ranks does, each with that test.
_survivors: dict[Any, str] = {}


@contextmanager
def _charged_to(kind: str, name: str) -> Iterator[None]:
    before = switch_to(key_of(kind, name))
    note(kind, name.encode("unicode_escape").decode())
    try:
        yield
    finally:
        switch_to(before)


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report(collector: Any) -> Iterator[None]:
    if isinstance(collector, (pytest.Module, pytest.Class)):
        with _charged_to("file", collector.nodeid.partition("::")[0]):
            yield
    else:
        yield


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_protocol(item: Any) -> Iterator[None]:
    with _charged_to("test", item.nodeid):
        for child in multiprocessing.active_children():
            if child in _survivors:
                note("with", _survivors[child])
        yield
    for child in multiprocessing.active_children():
        _survivors.setdefault(child, key_of("test", item.nodeid))


@pytest.hookimpl(hookwrapper=True)
def pytest_fixture_setup(fixturedef: Any) -> Iterator[None]:
    """A fixture that tests share is set up in only the first of them."""
    if fixturedef.scope == "function":
        yield
    else:
        _shared_fixtures.add(fixturedef.argname)
        with _charged_to("fixture", fixturedef.argname):
            yield


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_teardown(item: Any) -> None:
    # The request also knows the fixtures that were asked for by name, as DistributedTest does.
    for name in _shared_fixtures.intersection(getattr(getattr(item, "_request", item), "fixturenames", ())):
        note("with", key_of("fixture", name))
