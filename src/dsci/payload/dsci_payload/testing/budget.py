"""The pytest plugin of `--budget`. It puts the tests in order, and starts none once the time is up."""

from __future__ import annotations

import os
import time
from collections import Counter
from contextlib import suppress
from typing import Any

import pytest

from dsci_payload.split import dealt
from dsci_payload.testing.events import write_event

# A function that has one place for all its parameters gets a further one after so many other tests.
_PLACES_BETWEEN_PARAMETERS = 4
_ANY_OTHER = "*"


class Budget:
    def __init__(self, events: str, request: dict[str, Any]) -> None:
        self._events, self._clock, self._request = events, request["clock"], request
        self._has_failed = False
        self._has_fixtures_up = False
        self._closing: Any = None

    # After markers, -k and pytest-randomly.
    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, config: Any, items: list[Any]) -> None:
        order, mapped = self._request["order"], self._request["mapped"]
        expected = [*self._request["expected"], 1.0]
        known = set(mapped or ())
        # Parameters that the map lacks follow their function's first test, and other new tests come last.
        places = {name.partition("[")[0]: place for place, name in reversed(list(enumerate(order)))}
        places.update({name: place for place, name in reversed(list(enumerate(order)))})
        if mapped is not None:
            places[_ANY_OTHER] = len(order)
        taken: Counter[str] = Counter()
        ranked = []
        for item in items:
            names = [item.nodeid] if item.nodeid in known else [*_names_of(item), _ANY_OTHER]
            if name := next((name for name in names if name in places), ""):
                place = places[name] + taken[name] ** 1.5 * _PLACES_BETWEEN_PARAMETERS
                ranked.append((place, expected[places[name]], item))
                taken[name] += 1
        ranked.sort(key=lambda one: one[0])
        workers = getattr(config, "workerinput", {}).get("workercount", 1)
        items[:] = dealt([(item, seconds) for _, seconds, item in ranked], workers)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: Any) -> bool | None:
        if item is self._closing:
            return None
        # Red must not turn green unrun.
        is_owed = not self._has_failed and any(name in self._request["failures"] for name in _names_of(item))
        if self._seconds_spent() < self._request["seconds"] or is_owed:
            self._has_fixtures_up = True
            return None
        write_event(self._events, "unreached", id=item.nodeid)
        if self._has_fixtures_up:
            # A skip with no test after it has pytest end the fixtures that it kept for this one.
            self._has_fixtures_up, self._closing = False, item
            item.add_marker(pytest.mark.skip(reason="the budget is spent"), append=False)
            item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
        return True

    def pytest_runtest_logreport(self, report: Any) -> None:
        self._has_failed |= report.failed

    def _seconds_spent(self) -> float:
        """The first test of any worker starts the clock, which a restart of pytest leaves running."""
        with suppress(FileExistsError):
            os.symlink(str(time.monotonic()), self._clock)
            return 0.0
        return time.monotonic() - float(os.readlink(self._clock))


def _names_of(item: Any) -> list[str]:
    """Its own, its function's, its class's and its file's: from pytest's root, and from this folder."""
    file, _, inner = item.nodeid.partition("::")
    function = inner.partition("[")[0]
    endings = (f"::{inner}", f"::{function}", f"::{function.partition('::')[0]}", "")
    return [start + ending for ending in endings for start in (file, os.path.relpath(item.fspath))]
