"""The pytest plugin that takes the snapshot of a phase's start-up, and then ends pytest."""

from __future__ import annotations

import gc
import json
import os
import random
import sys
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import pytest

from dsci_payload.patches import find, patch
from dsci_payload.recording import recorder, use
from dsci_payload.recording.entry_names import SHARED, TESTS, UNNAMED, Snapshot
from dsci_payload.recording.snapshot import NO_ENTRY, Entries, joined

_TAKING_IT = "snapshot"
_given_variables = dict(os.environ)
_items: list[Any] = []
# A rank starts from this state, before the imports of test files can have covered anything up.
_after_the_package: Snapshot = {}


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: Any) -> None:
    gc.disable()
    _take_chance_out()
    recorder.probe_imports_of_pytest(early_config)
    recorder.after_import.append(_imported)


def _take_chance_out() -> None:
    """A value that differs from run to run would always count as changed."""
    random.seed(0)
    if find_spec("psutil"):
        # DeepSpeed's CPU accelerator, which every test uses, keeps the memory that it started with.
        stock: Any = patch("psutil:Process.memory_info", lambda process: stock(process)._replace(rss=1 << 30))


def pytest_itemcollected(item: Any) -> None:
    _items.append(item)


def _imported(module: ModuleType) -> None:
    if module.__name__ == recorder.PACKAGE and not _after_the_package:
        with use.charged_to(_TAKING_IT):
            _after_the_package.update(_entries("on import").snapshot)
        if "torch" in sys.modules:
            sys.modules["torch"].default_generator.manual_seed(0)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_finish(session: Any) -> None:
    use.switch_to(_TAKING_IT)
    entries = _entries("on collection")
    plugins = [one for one in session.config.pluginmanager.get_plugins() if one in recorder.modules]
    entries.add(SHARED, f"{UNNAMED}pytest's plugins", {*plugins})
    for item in _items:
        entries.add(TESTS, item.nodeid.encode(errors="replace").decode(), _makings(item))
    entries.add_classes()
    entries.add_trials_of_defaults()
    with open(use.settings["snapshot"], "w") as file:
        json.dump(_with_earlier(entries.snapshot, _after_the_package), file)
    sys.stdout.flush()
    # Nothing that runs at exit has a part in the snapshot.
    os._exit(0)


def _entries(when: str) -> Entries:
    entries = Entries()
    entries.add_modules()
    entries.add_effects_on_packages(when)
    names = sorted({*_given_variables, *os.environ} - {use.USER_VARIABLE})
    changed = [(name, os.getenv(name)) for name in names if os.getenv(name) != _given_variables.get(name)]
    entries.add(SHARED, f"{UNNAMED}os.environ {when}", changed)
    entries.add_classes()
    return entries


def _makings(item: Any) -> list[Any]:
    """All that pytest will use to run a test. As bytes, names are not taken for words that the test uses."""
    # A parametrize mark lists the other tests' parameters too.
    marks = [
        (mark.name.encode(), mark.args, mark.kwargs)
        for mark in item.iter_markers()
        if mark.name != "parametrize"
    ]
    if not isinstance(item, pytest.Function):
        return [marks, os.urandom(8)]
    definitions = find("_pytest.python:Function._fixtureinfo", on=item).name2fixturedefs
    fixtures = [
        (name.encode(), [(one.func, f"{one.scope} {one.argnames}") for one in definitions.get(name, ())])
        for name in item.fixturenames
    ]
    given = item.callspec.params if hasattr(item, "callspec") else {}
    parameters = [(name.encode(), value) for name, value in given.items()]
    return [marks, fixtures, parameters, item.function, item.cls, item.module]


def _with_earlier(snapshot: Snapshot, earlier: Snapshot) -> Snapshot:
    """Where an entry was different at the earlier moment, its fingerprint tells of both."""
    snapshot[SHARED].update(earlier.get(SHARED, {}))
    for owner in earlier.keys() - {SHARED}:
        entries = snapshot.setdefault(owner, {})
        for name in entries.keys() | earlier[owner].keys():
            first, last = earlier[owner].get(name, NO_ENTRY), entries.get(name, NO_ENTRY)
            if first[0] != last[0]:
                entries[name] = joined(first, last)
    return snapshot
