import random

import pytest

from dsci.github.patterns import matches
from dsci.model.errors import Failure


@pytest.mark.parametrize(
    ("pattern", "fitting", "others"),
    [
        ("*", ["setup.py", ".clang-format"], ["csrc/adam.cpp"]),
        ("**", ["setup.py", "a/b/c", "odd\nname"], []),
        ("*.cuh?", ["adam.cu", "adam.cuh"], ["adam.cuhh", "adam.cux", "csrc/adam.cu"]),
        ("v1+.txt", ["v1.txt", "v111.txt"], ["v.txt", "v1+.txt", "v1xtxt"]),
        ("**.py", ["setup.py", "a/b/c.py"], ["setup.pyc"]),
        ("docs/*", ["docs/a.md"], ["docs/deep/a.md", "docs"]),
        ("docs/**", ["docs/a.md", "docs/deep/a.md"], ["docs", "docs2/a.md", "my/docs/a.md", "Docs/a.md"]),
        ("docs/**/*.md", ["docs/a.md", "docs/b/c/a.md"], ["docs/a.txt", "docsa.md"]),
        ("**/README.md", ["README.md", "a/b/README.md"], ["NOT_README.md"]),
        ("**/*src/**", ["src/a", "a/csrc/b/c"], ["a/src"]),
        ("a**/b", ["a/b", "ax/y/b"], ["ab"]),
        ("sm_[7-9][05]+", ["sm_75", "sm_900"], ["sm_60", "sm_7"]),
        (r"c\+\+/\*", ["c++/*"], ["c/*", "c++/a"]),
        ("a!(b|c)$", ["a!(b|c)$"], ["a!b"]),
    ],
)
def test_pattern(pattern, fitting, others):
    assert [path for path in fitting + others if matches([pattern], path)] == fitting


@pytest.mark.parametrize("pattern", ["?a", "*+", "a??", "[a", "[]", "[z-a]", "[a-Z]", "a\\"])
def test_a_malformed_pattern_is_named(pattern):
    with pytest.raises(Failure, match="is not a GitHub path pattern"):
        matches([pattern], "a")


def fits(pieces, path, after_slash=True):
    """The same rules by trying every split of the path, with no regular expression."""
    if not pieces:
        return not path
    piece, *rest = pieces
    if piece == "**" and after_slash and rest[:1] == ["/"] and fits(rest[1:], path):
        return True
    for length in range(len(path) + 1):
        taken = path[:length]
        allowed = {
            "**": True,
            "*": "/" not in taken,
            "a?": taken in ("", "a"),
            "b+": set(taken) == {"b"},
            "[a-b]": taken in ("a", "b"),
        }.get(piece, taken == piece)
        if allowed and fits(rest, path[length:], piece == "/"):
            return True
    return False


def random_pieces(generator):
    while True:
        pieces = generator.choices(["a", "b", ".", "/", "/", "*", "**", "a?", "b+", "[a-b]"], k=4)
        # Wildcards side by side would read as another wildcard.
        if not any("*" in pieces[index] and "*" in pieces[index + 1] for index in range(3)):
            return pieces[: generator.randint(1, 4)]


def random_path(generator):
    return "".join(generator.choices("aabb./", k=generator.randint(1, 5)))


def test_random_patterns_agree_with_a_plain_search():
    generator = random.Random(1)
    outcomes = []
    for _ in range(5000):
        pieces, path = random_pieces(generator), random_path(generator)
        outcomes.append(fits(pieces, path))
        assert matches(["".join(pieces)], path) == outcomes[-1], (pieces, path)
    assert 300 < sum(outcomes) < 4700


def test_the_last_fitting_pattern_decides():
    generator = random.Random(2)
    for _ in range(2000):
        path, patterns, expected = random_path(generator), [], False
        for _ in range(generator.randint(0, 5)):
            pieces, negated = random_pieces(generator), generator.random() < 0.5
            patterns.append("!" * negated + "".join(pieces))
            expected = not negated if fits(pieces, path) else expected
        assert matches(patterns, path) == expected, (patterns, path)
