"""Which later phases would find no test among the ones that this phase collects."""

from __future__ import annotations

import traceback
from typing import Any, Iterator

import pytest

from dsci_payload.testing.events import write_event


class OtherPhases:
    def __init__(self, events: str, expressions: dict[str, str]) -> None:
        self._events = events
        # Each phase's -m. Empty for that of pytest.ini.
        self._expressions = expressions
        self._unwanted: set[str] = set()
        self._is_whole = True

    def pytest_collectreport(self, report: Any) -> None:
        self._is_whole &= not report.failed

    def pytest_deselected(self, items: list[Any]) -> None:
        # The hook does not say why. What -k leaves out here, it leaves out in every phase.
        if any(frame.f_code.co_name == "deselect_by_keyword" for frame, _ in traceback.walk_stack(None)):
            self._unwanted.update(item.nodeid for item in items)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, config: Any, items: list[Any]) -> Iterator[None]:
        collected = list(items)
        # A conftest.py may still add markers.
        yield
        wanted = [item for item in collected if item.nodeid not in self._unwanted]
        marker_sets = {frozenset(marker.name for marker in item.iter_markers()) for item in wanted}
        settings = config.getini("addopts")
        usual = [value for option, value in zip(settings, settings[1:]) if option == "-m"][-1:] or [""]
        empty = [
            phase
            for phase, expression in self._expressions.items()
            if not any(_may_match(expression or usual[0], markers) for markers in marker_sets)
        ]
        if self._is_whole:
            write_event(self._events, "empty_phases", ids=empty)


def _may_match(expression: str, markers: frozenset[str]) -> bool:
    # A marker's arguments are not known here.
    if not expression.strip() or "=" in expression:
        return True
    try:
        from _pytest.mark.expression import Expression

        return bool(Expression.compile(expression).evaluate(lambda name, /, **_: name in markers))
    except Exception:
        # That phase's own pytest will say what is wrong.
        return True
