"""Finding the tests that can notice a difference between two snapshots of the start-up.

A test notices an entry of a module or class only if it has that owner in hand and asks it for the name.
It gets an owner through another entry, such as an import, a base class or a registry, or by importing it.
"""

from collections import defaultdict
from collections.abc import Iterator

from dsci.engine.actions.selection.from_payload import (
    FIELD,
    SHARED,
    TESTS,
    UNNAMED,
    UNNAMED_UNLESS_NEW,
    Snapshot,
)
from dsci.engine.actions.selection.mentions import Mentions
from dsci.engine.actions.selection.syntax import module_name
from dsci.engine.actions.selection.use_map import DUMPED, Tests, UseMap, union


class StartUpUsers:
    """The users of each entry of the snapshot that a map has for `key`."""

    def __init__(self, use: UseMap, key: str, mentions: Mentions) -> None:
        self._snapshot, self._mentions = use.start_ups[key].snapshot, mentions
        self._by_id: dict[str, Tests] = defaultdict(int)
        for index, test in enumerate(use.tests):
            if test.start_up == key:
                self._by_id[test.id] |= 1 << index
        self._all = union(self._by_id.values())
        self._dumpers = union(use.users(DUMPED, name) for name in use.uses.get(DUMPED, ()))
        self._holders = {SHARED: self._all, TESTS: self._all}
        # For each owner, the entries that lead to it.
        self._ways: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for owner, entries in self._snapshot.items():
            for name, (_, held) in entries.items():
                for other in held:
                    self._ways[other].append((owner, name))

    def differences(self, new: Snapshot) -> Iterator[tuple[Tests, str]]:
        """For each entry that differs, its users and a description. Nobody has used an owner that is new."""
        for owner, before in self._snapshot.items():
            after = new.get(owner, {})
            for name in self._by_id if owner == TESTS else sorted(before.keys() | after.keys()):
                is_same = name in before and name in after and before[name][0] == after[name][0]
                is_harmless = owner != TESTS and name.startswith(UNNAMED_UNLESS_NEW) and name not in before
                if not (is_same or is_harmless):
                    self._find_holders(owner)
                    yield self._users(owner, name) & self._all, _describe(owner, name)

    def _users(self, owner: str, name: str) -> Tests:
        if owner == TESTS:
            return self._by_id.get(name, 0)
        if name.startswith((UNNAMED, UNNAMED_UNLESS_NEW)):
            return self._holders[owner]
        askers = self._mentions.attribute(name.removeprefix(FIELD)) | self._mentions.listed(_last_name(owner))
        if name.startswith(FIELD):
            askers |= self._dumpers
        from_within = 0 if "::" in owner else self._mentions.variable(owner, name)
        return self._holders[owner] & askers | from_within

    def _find_holders(self, wanted: str) -> None:
        """Owners lead to each other in circles, so all that lead to this one are worked out together."""
        group, waiting = [], [wanted]
        while waiting:
            if (owner := waiting.pop()) not in self._holders:
                self._holders[owner] = 0 if "::" in owner else self._mentions.attribute(_last_name(owner))
                group.append(owner)
                waiting += (other for other, _ in self._ways[owner])
        is_growing = True
        while is_growing:
            is_growing = False
            for owner in reversed(group):
                found = self._holders[owner] | union(self._users(*way) for way in self._ways[owner])
                is_growing |= found != self._holders[owner]
                self._holders[owner] = found


def _last_name(owner: str) -> str:
    return owner.rpartition("::")[2].rpartition(".")[2] if "::" in owner else module_name(owner)


def _describe(owner: str, name: str) -> str:
    if owner == TESTS:
        return "its function, parameters, marks or fixtures changed"
    name = name.lstrip(UNNAMED + UNNAMED_UNLESS_NEW + FIELD)
    if owner == SHARED:
        return f"the start-up differs for all tests, in {name}"
    file, _, inner = owner.partition("::")
    return f"{file} ({f'{inner}.{name}'.lstrip('.')}) differs after the imports"
