import gzip
import random
from dataclasses import replace

import pytest

from dsci.engine.actions.selection.stored import map_file, store, stored_map
from dsci.engine.actions.selection.use_map import MappedTest, NoChoice, Origin, assemble, members
from dsci.model.record import Identity
from dsci.store.home import Home

IDENTITY = Identity("job", "current", ranks=4)


def map_of(lines_by_test, commit="a"):
    tests = [MappedTest("unit", name, "tests/test_a.py", "passed", 1.0) for name in lines_by_test]
    users = {}
    for index, lines in enumerate(lines_by_test.values()):
        for line in lines:
            users["ran", "a.py", line] = users.get(("ran", "a.py", line), 0) | 1 << index
    return assemble(Origin(IDENTITY, "", commit), tests, users, {})


def test_shards_add_up_in_any_order_and_a_new_commit_starts_afresh(tmp_path):
    home, chance = Home(tmp_path), random.Random(1)
    whole = {f"test_{number}": chance.sample(range(30), chance.randint(0, 8)) for number in range(100)}
    names = chance.sample(list(whole), len(whole))
    for shard in (names[60:], names[:30], names[20:60]):
        store(home, map_of({name: whole[name] for name in shard}))
    use = stored_map(home, replace(IDENTITY, source="another clone"))
    assert len(use.tests) == len(whole)
    for line in range(30):
        found = {use.tests[index].id for index in members(use.users("ran", "a.py", [line]))}
        assert found == {name for name, lines in whole.items() if line in lines}
    newer = map_of({"test_0": [1]}, commit="b")
    assert store(home, newer, spare_larger=True) == use == stored_map(home, IDENTITY)
    assert store(home, newer) == newer == stored_map(home, IDENTITY)
    with pytest.raises(NoChoice, match="another stack, Python, --ranks"):
        stored_map(home, replace(IDENTITY, ranks=2))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (b'"format":2', b'"format":3', "has the format 3"),
        (b'1.0,""]', b'1.0,"key"]', "is damaged"),
        (b'"sets":["1"]', b'"sets":[]', "is damaged"),
        (b'"sets":["1"]', b'"sets":["f"]', "is damaged"),
        (b'"sets":["1"]', b'"sets":["z"]', "is damaged"),
        (b'"passed"', b"7", "is damaged"),
    ],
)
def test_a_map_that_is_not_whole_is_not_used(tmp_path, old, new, words):
    home = Home(tmp_path)
    store(home, map_of({"test_0": [1]}))
    file = map_file(home, IDENTITY)
    whole = file.read_bytes()
    file.write_bytes(gzip.compress(gzip.decompress(whole).replace(old, new)))
    with pytest.raises(NoChoice, match=words):
        stored_map(home, IDENTITY)
    file.write_bytes(whole[:-5])
    with pytest.raises(NoChoice, match="is damaged"):
        stored_map(home, IDENTITY)
