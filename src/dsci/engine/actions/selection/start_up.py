"""Finding the tests that can notice a difference between two snapshots of the start-up.

Say that the entry `size` of the class `Engine` differs. A test can notice that only if it holds `Engine` and
asks for `size`. It holds `Engine` if it uses an entry that leads there, such as an import, a subclass or a
registry. That entry has an owner too, and the chain ends at a variable of a file whose code the test ran.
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

# An owner and a name.
_Entry = tuple[str, str]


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
        # The entries that lead to each owner, and those whose strings have each word.
        self._ways: dict[str, list[_Entry]] = defaultdict(list)
        self._spellers: dict[str, list[_Entry]] = defaultdict(list)
        for owner, entries in self._snapshot.items():
            for name, (_, held, words) in entries.items():
                for other in held:
                    self._ways[other].append((owner, name))
                for word in words:
                    self._spellers[word].append((owner, name))

    def differences(self, new: Snapshot) -> Iterator[tuple[Tests, str]]:
        """For each entry that differs, its users and a description. Nobody has used an owner that is new."""
        # The map's own snapshot may have collected no test.
        recorded: Snapshot = {TESTS: {}, **self._snapshot}
        for owner, before in recorded.items():
            after = new.get(owner, {})
            for name in self._by_id if owner == TESTS else sorted(before.keys() | after.keys()):
                is_same = name in before and name in after and before[name][0] == after[name][0]
                is_harmless = owner != TESTS and name.startswith(UNNAMED_UNLESS_NEW) and name not in before
                if not (is_same or is_harmless):
                    yield self._affected_by(owner, name) & self._all, _describe(owner, name)

    def _affected_by(self, owner: str, name: str) -> Tests:
        self._find_holders(owner)
        tests = self._users(owner, name)
        # A string from the start-up may do the asking, as in `@mock.patch("deepspeed.engine.size")`.
        if owner != TESTS and (askers := self._users_of_word(name.removeprefix(FIELD))):
            tests |= askers & (self._holders[owner] | self._users_of_word(_last_name(owner)))
        return tests

    def _users_of_word(self, word: str) -> Tests:
        # What the start-up has handed to another package is no test's string.
        entries = [entry for entry in self._spellers.get(word, ()) if entry[0] != SHARED]
        for owner, _ in entries:
            self._find_holders(owner)
        return union(self._users(*entry) for entry in entries)

    def _users(self, owner: str, name: str) -> Tests:
        mentions, holders = self._mentions, self._holders[owner]
        if owner == TESTS:
            return self._by_id.get(name, 0)
        if name.startswith((UNNAMED, UNNAMED_UNLESS_NEW)):
            return holders
        from_within = 0 if "::" in owner else mentions.variable(owner, name)
        if not holders:
            return from_within
        askers = mentions.attribute(name.removeprefix(FIELD)) | mentions.listed(_last_name(owner))
        if name.startswith(FIELD):
            askers |= self._dumpers
        return (holders & askers) | from_within

    def _find_holders(self, wanted: str) -> None:
        """Owners lead to each other in circles, so all that lead to this one are worked out together."""
        group, waiting = [], [wanted]
        while waiting:
            if (owner := waiting.pop()) not in self._holders:
                self._holders[owner] = 0 if "::" in owner else self._mentions.imported(_last_name(owner))
                group.append(owner)
                waiting += (other for other, _ in self._ways[owner])
        is_growing = True
        while is_growing:
            is_growing = False
            for owner in reversed(group):
                found = self._holders[owner] | union(self._users(*way) for way in self._ways[owner])
                found |= union(heirs for heirs, _ in self._mentions.heirs(found))
                is_growing |= found != self._holders[owner]
                self._holders[owner] = found


def _last_name(owner: str) -> str:
    return owner.rpartition("::")[2].rpartition(".")[2].rstrip("'") if "::" in owner else module_name(owner)


def _describe(owner: str, name: str) -> str:
    if owner == TESTS:
        return "its function, parameters, marks or fixtures changed"
    name = name.lstrip(UNNAMED + UNNAMED_UNLESS_NEW + FIELD)
    if owner == SHARED:
        return f"the start-up differs for all tests, in {name}"
    file, _, inner = owner.partition("::")
    return f"{file} ({f'{inner}.{name}'.lstrip('.')}) differs after the imports"
