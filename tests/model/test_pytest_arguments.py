import random

from dsci.model.pytest_arguments import manner_of, values_of


def test_the_manner_agrees_with_pytests_own_parser(pytestconfig):
    rng = random.Random(13)
    pieces = ["-x", "-s", "-xs", "-qsx", "-ksx", "-k s", "-rs", "-rx", "-m x", "-pno:x", "-q", "a.py", "--lf"]
    pieces += ["--pdb", "--co", "--capture=no", "--capture no", "--last-failed", "-Werror::UserWarning"]
    for _ in range(300):
        words = " ".join(rng.sample(pieces, rng.randint(0, 4))).split()
        theirs, ours = pytestconfig._parser.parse_known_args(words), manner_of(words)
        assert (ours.debugs, ours.only_lists, ours.repeats_failures) == (
            theirs.usepdb,
            theirs.collectonly,
            theirs.lf,
        )
        assert ours.most_failures == (theirs.maxfail or 0), words
        assert ours.needs_one_process == (theirs.capture == "no" or theirs.usepdb or theirs.collectonly), (
            words
        )


def test_a_short_options_values_are_found_however_they_are_written():
    rng = random.Random(5)
    for _ in range(200):
        values = rng.choices(["not slow", "no:randomly", "a or b"], k=rng.randint(0, 3))
        parts = [rng.choice([["-m", value], [f"-m{value}"], [f"-m={value}"]]) for value in values]
        noise = [["-x"], ["--maxfail=2"], ["-k", "m"], ["unit/test_m.py"]]
        typed = [word for part in parts for word in (*rng.choice(noise), *part)]
        assert values_of("-m", typed) == values
