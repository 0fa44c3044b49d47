import argparse
import random

import pytest
from _pytest.config import get_config

from dsci.model.pytest_arguments import SWITCHES, SYNONYMS, TAKE_A_VALUE, PytestArguments

TEXTS = ["x", "s", "not slow", "a.py", "unit/", "a=b", "-1", "-a b", "no:randomly", "t[a/b.py::c]"]
TESTS = ["unit", "runtime/utils", "a.py", "unit/a.py::test[-k x]", "."]
# These make pytest's parser print or exit.
HELP = {"-h", "--help"}
DECISIVE = ["-k", "-m", "-x", "-s", "--capture", "--maxfail", "--pdb", "--lf", "--co", "-n", "--ignore"]


@pytest.fixture(scope="module")
def parser():
    config = get_config()
    for plugin in ("xdist.plugin", "pytest_forked", "pytest_timeout", "pytest_randomly"):
        config.pluginmanager.import_plugin(plugin)
    return config._parser._getparser()


def test_every_option_of_pytest_and_its_plugins_is_known_by_one_name(parser):
    for action in parser._actions:
        names = {SYNONYMS.get(spelling, spelling) for spelling in action.option_strings}
        assert len(names) <= 1 and names <= (SWITCHES if action.nargs == 0 else TAKE_A_VALUE), names


def spelt(rng, spelling, action):
    """One option in any of its forms. A short one may end a cluster of switches."""
    is_long = spelling.startswith("--")
    cluster = "" if is_long else "".join(rng.choices("xsvql", k=rng.randint(0, 2)))
    start = f"-{cluster}{spelling[1:]}"
    if action.nargs == 0:
        return [start]
    value = rng.choice(list(action.choices or (["0", "3"] if action.type else TEXTS)))
    # Before Python 3.12, the = after a cluster is part of the value.
    joints = ["="] if is_long else [""] if cluster else ["", "="]
    return rng.choice([[start, value], *([f"{start}{joint}{value}"] for joint in joints)])


def test_any_arguments_mean_what_they_mean_to_pytests_parser(parser):
    rng = random.Random(13)
    actions = parser._option_string_actions
    spellings = sorted(actions.keys() - HELP)
    compared = 0
    for _ in range(1500):
        chosen = [rng.choice(rng.choice([DECISIVE, spellings])) for _ in range(rng.randint(0, 5))]
        before, after = (
            [word for name in part for word in spelt(rng, name, actions[name])]
            for part in (chosen[:2], chosen[2:])
        )
        tests = rng.sample(TESTS, rng.randint(0, 2))
        words = rng.choice([[*before, *tests, *after], [*before, *after, "--", *tests, "-k"]])
        try:
            theirs = parser.parse_args(words)
        except (pytest.UsageError, argparse.ArgumentError):
            continue
        compared += 1
        ours = PytestArguments.parse(words)
        assert ours.tests == theirs.file_or_dir, words
        assert (ours.last("-k") or "", ours.last("-m") or "") == (theirs.keyword, theirs.markexpr), words
        assert (ours.values("-p"), ours.values("--ignore")) == (theirs.plugins, theirs.ignore or []), words
        assert (ours.debugs, ours.repeats_failures) == (theirs.usepdb or theirs.trace, theirs.lf), words
        assert ours.chooses_workers == (theirs.numprocesses is not None), words
        assert ours.most_failures == (1 if theirs.stepwise else theirs.maxfail or 0), words
        assert ours.only_lists or not (theirs.collectonly or theirs.showfixtures), words
        if not (ours.debugs or ours.only_lists):
            assert ours.needs_one_process == (theirs.capture in ("no", "tee-sys")), words
        assert parser.parse_args([*ours.without("").words, "--", *ours.tests]) == theirs, words
    assert compared > 1000


def test_a_cluster_is_its_options():
    assert PytestArguments.parse(["-vk", "test_plain"]) == PytestArguments.parse(["-v", "-k", "test_plain"])


@pytest.mark.parametrize(
    ("typed", "tests"),
    [
        ("--html out/report.html", []),
        ("--reruns 2 runtime", ["runtime"]),
        ("--runslow unit/runtime", ["unit/runtime"]),
        ("--runslow test_a.py", ["test_a.py"]),
        ("--torch_ver 2.10 --cov unit", []),
    ],
)
def test_the_word_after_an_unknown_option_is_its_value_unless_it_looks_like_tests(typed, tests):
    parsed = PytestArguments.parse(typed.split())
    assert (parsed.tests, parsed.words) == (tests, typed.split())


def test_conditions_leave_out_the_choice_of_tests_and_the_output():
    typed = "-xvm nightly -k a --pdb -W error --runslow a.py --junitxml=a.xml"
    assert PytestArguments.parse(typed.split()).conditions.words == [
        "-m",
        "nightly",
        "-W",
        "error",
        "--runslow",
    ]
