"""Which later phases would find no test among the ones that this phase collects."""

from __future__ import annotations

from typing import Any, Iterator

import pytest

from dsci_payload.patches import find, patch
from dsci_payload.testing.events import write_event


class OtherPhases:
    def __init__(self, events: str, expressions: dict[str, str]) -> None:
        self._events = events
        # Each phase's -m. Empty for that of pytest.ini.
        self._expressions = expressions
        self._unwanted: set[str] = set()
        self._is_whole = True
        self._stock_deselect = patch("_pytest.mark:deselect_by_keyword", self._deselect_by_keyword)

    def pytest_collectreport(self, report: Any) -> None:
        self._is_whole &= not report.failed

    def _deselect_by_keyword(self, items: list[Any], config: Any) -> None:
        """What -k leaves out here, it leaves out in every phase. `pytest_deselected` does not say why."""
        before = {item.nodeid for item in items}
        self._stock_deselect(items, config)
        self._unwanted |= before - {item.nodeid for item in items}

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
    if not (parser := find("_pytest.mark.expression:Expression")):
        return True
    try:
        return bool(parser.compile(expression).evaluate(lambda name, /, **_: name in markers))
    except Exception:
        # That phase's own pytest will say what is wrong.
        return True
