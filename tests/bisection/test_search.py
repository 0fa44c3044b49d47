"""The search, over random histories with commits that cannot be judged and failures that come and go."""

import random
from statistics import mean

from dsci.bisection.search import MOST_TRIALS, Search, Tally


def start(length, failures_before=0):
    """As after both ends were confirmed."""
    tallies = (Tally(passed=1), *[Tally()] * (length - 1), Tally(passed=failures_before, failed=1))
    return Search(tallies, [length / 10, *[1] * length])


def play(search, chance, culprit, rate=1.0, skipped=()):
    tried = []
    while (index := search.next_trial()) is not None:
        tried.append(index)
        fails = index >= culprit and chance.random() < rate
        search = search.after(index, "skipped" if index in skipped else "failed" if fails else "passed")
    return search, tried


def stretches(chance, length):
    starts = [chance.randrange(1, length) for _ in range(chance.randrange(4))]
    return {index for first in starts for index in range(first, min(length, first + chance.randint(1, 8)))}


def test_a_steady_failure_is_always_found_and_skips_give_the_narrowest_range():
    chance = random.Random(1)
    for _ in range(200):
        length = chance.randint(2, 60)
        culprit, skipped = chance.randint(1, length), stretches(chance, length)
        search, tried = play(start(length), chance, culprit, skipped=skipped)
        judgeable = [index for index in range(length + 1) if index not in skipped]
        assert search.answer.last_good == max(index for index in judgeable if index < culprit)
        assert search.answer.first_bad == min(index for index in judgeable if index >= culprit)
        assert all(tried.count(index) <= 1 for index in skipped)


def test_trials_grow_with_the_logarithm_and_are_foretold():
    chance = random.Random(2)
    for length, most in ((10, 10), (100, 14), (1000, 17)):
        trials = mean(len(play(start(length), chance, chance.randint(1, length))[1]) for _ in range(10))
        assert trials <= most
        assert abs(start(length).trials_left() - trials) <= 3


def test_the_stated_confidence_holds_for_flaky_failures():
    chance, wrong, doubt = random.Random(3), 0, 0.0
    for _ in range(300):
        length, rate = chance.randint(2, 24), chance.uniform(0.25, 1)
        culprit, passes = chance.randint(1, length), 0
        while chance.random() >= rate:
            passes += 1
        search, _ = play(start(length, passes), chance, culprit, rate, stretches(chance, length))
        answer = search.answer
        wrong += not answer.last_good < culprit <= answer.first_bad
        doubt += 1 - answer.confidence
    assert doubt < 2
    # Every one of these is flaky, which the search takes to be so of half.
    assert wrong <= 2 * doubt + 3


def test_a_test_that_was_always_flaky_blames_no_commit():
    chance = random.Random(4)
    answers = [play(start(20, 2), chance, culprit=0, rate=0.3)[0].answer for _ in range(30)]
    assert [answer.first_bad for answer in answers] == [0] * 30


def test_a_failure_too_rare_to_trace_ends_the_search_unsure():
    search, tried = play(start(50, 14), random.Random(5), culprit=20, rate=0.002)
    assert len(tried) <= MOST_TRIALS
    assert search.answer.confidence < 0.95


def test_hints_save_trials_and_a_wrong_hint_costs_only_trials():
    chance = random.Random(6)
    hinted = start(100).passing_over(0, 69).passing_over(70, 100)
    search, tried = play(hinted, chance, culprit=70)
    assert (search.answer.last_good, search.answer.first_bad) == (69, 70)
    assert {69, 70} <= set(tried) and len(tried) < len(play(start(100), chance, culprit=70)[1])
    for culprit in range(1, 101, 3):
        assert play(hinted, chance, culprit)[0].answer.first_bad == culprit
