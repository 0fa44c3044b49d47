import random

import pytest

from dsci.engine.actions.budget.candidates import failures_not_to_repeat
from dsci.engine.actions.budget.order import Candidate, in_order
from dsci.engine.actions.selection.use_map import MappedTest, Origin, UseMap, union
from dsci.model.record import Identity
from dsci.payload.dsci_payload.split import dealt


def candidate(name, seconds=1.0, **fields):
    return Candidate("unit", f"test_{name}.py::test_{name}", seconds, "", **fields)


def test_changed_tests_come_first_then_a_cheap_cover_then_the_likely_ones():
    tests = [
        candidate("dull", blocks=0b01),
        candidate("alike", 2.0, blocks=0b01, likeness=1.0),
        candidate("slow", 50.0, blocks=0b11),
        candidate("skips", 0.0, blocks=0b11, relevance=0.02),
        candidate("rare", 5.0, blocks=0b11),
        candidate("quick", 0.1, blocks=0b01),
        candidate("changed", 9.0, is_urgent=True),
    ]
    names = [one.id.rpartition("_")[2] for one in in_order(tests)]
    assert names[:4] == ["changed", "quick", "rare", "alike"]


def test_every_block_is_run_before_any_test_that_adds_none():
    for seed in range(100):
        chance = random.Random(seed)
        tests = [
            candidate(
                number,
                chance.uniform(0, 9),
                blocks=chance.getrandbits(8) & chance.getrandbits(8),
                likeness=chance.random(),
            )
            for number in range(chance.randint(0, 30))
        ]
        ordered, covered = in_order(tests), 0
        assert len(ordered) == len(tests) and set(ordered) == set(tests)
        for one in ordered:
            assert one.blocks & ~covered or covered == union(test.blocks for test in tests)
            covered |= one.blocks


@pytest.mark.parametrize(("seconds", "left_out"), [([1, 2], 0), ([1, 600], 1), ([1] * 6, 6)])
def test_a_broken_nightly_does_not_take_the_budget(seconds, left_out):
    tests = [MappedTest("unit", str(place), "", "failed", time) for place, time in enumerate(seconds)]
    assert len(failures_not_to_repeat(UseMap(Origin(Identity("job", ""), "", ""), tests))) == left_out


def test_no_early_test_waits_behind_a_slow_one():
    tests = [("slow", 40.0), *((name, 1.0) for name in "abcdef")]
    assert dealt(tests, 2) == ["slow", "e", "f", "a", "b", "c", "d"]
