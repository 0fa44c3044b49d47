"""Which words of `dsci test` are the job's, and which pytest's."""

import random

import pytest

from dsci.commands.test import sort_words
from dsci.model.errors import UsageError

OWN = (["--ranks", "2"], ["--seed=3"], ["--failed"], ["--no-preload"], ["--env", "A=-k"], ["--latest", "mii"])
PYTESTS = (
    ["-k", "a or b"],
    ["-xvs"],
    ["--timeout", "5"],
    ["--verbose"],
    ["--failed-first"],
    ["--torch_ver", "2"],
    ["a.py::b[--failed]"],
)


@pytest.mark.parametrize("seed", range(20))
def test_words_may_come_in_any_order(seed):
    chance = random.Random(seed)
    groups = chance.sample([*OWN, *PYTESTS, ["--job", "other"], ["--watch"]], 9)
    typed = sort_words([word for group in groups for word in group])
    assert typed.options == [word for group in groups if group in OWN for word in group]
    assert typed.for_pytest == [word for group in groups if group in PYTESTS for word in group]
    assert (typed.job == "other", typed.watch) == (["--job", "other"] in groups, ["--watch"] in groups)


@pytest.mark.parametrize(
    ("words", "options", "for_pytest"),
    [
        ("--changed origin/master unit/a", "--changed origin/master", "unit/a"),
        ("--changed test_a.py", "--changed", "test_a.py"),
        ("--changed -x", "--changed", "-x"),
        ("--failed -- --failed --watch", "--failed", "--failed --watch"),
    ],
)
def test_a_test_is_never_taken_for_an_optional_value(words, options, for_pytest):
    typed = sort_words(words.split())
    assert (typed.options, typed.for_pytest) == (options.split(), for_pytest.split())


def test_job_needs_a_name():
    with pytest.raises(UsageError, match="takes a job's name"):
        sort_words(["--job"])


def test_the_loop_of_xdist_becomes_a_watch():
    typed = sort_words(["-f", "a.py"])
    assert typed.watch and typed.for_pytest == ["a.py"]
