import ast
import random

import pytest
from support.repositories import write

from dsci.engine.actions.budget.likeness import likeness
from dsci.engine.actions.budget.outline import functions_in, functions_of
from dsci.engine.prepare.sources.targets import Targets
from dsci.model.job import Ignore, Phase

DECORATORS = [
    "",
    "@mark.slow\n",
    "@mark.parametrize('a', [\n    1,\n\n    2,\n])\n",
    "@one\n# Why.\n@two(\n    3\n)\n",
]


def indented(text):
    return "".join(f"    {line}" if line.strip() else line for line in text.splitlines(keepends=True))


def test_the_text_shows_the_same_tests_as_the_syntax_tree():
    for seed in range(100):
        chance = random.Random(seed)

        def function(number, chance=chance):
            start = chance.choice(["def test", "async def test", "def helper"])
            return (
                f"{chance.choice(DECORATORS)}{start}_{number}(self):\n    def test_inner():\n        pass\n\n"
            )

        source = "import os\n" + "".join(
            function(number)
            if chance.random() < 0.5
            else f"{chance.choice(DECORATORS)}class Test{number}:\n    size = 1\n{indented(function(0) + function(1))}"
            for number in range(6)
        )
        expected = []
        for node in ast.parse(source).body[1:]:
            if isinstance(node, ast.ClassDef):
                methods = [one.name for one in node.body[1:] if one.name.startswith("test")]
                expected += [f"{node.name}::{name}" for name in methods] or [node.name]
            elif node.name.startswith("test"):
                expected.append(node.name)
        assert [one.name for one in functions_in("test_a.py", source)] == expected


@pytest.mark.parametrize(("marker", "names"), [("", ["test_plain"]), ("sequential", ["test_alone"])])
def test_a_phase_has_the_functions_of_its_markers(tmp_path, marker, names):
    files = {
        "pytest.ini": '[pytest]\naddopts = -m "not sequential and not nightly"\n',
        "test_a.py": "def test_plain(): pass\n@pytest.mark.sequential\ndef test_alone(): pass\n",
        "test_b.py": "pytestmark = [\n    pytest.mark.nightly]\ndef test_long(): pass\n",
        "test_c.py": "def test_ignored(): pass\n",
    }
    write(tmp_path / "tests", files)
    phase = Phase("unit", (".",), marker=marker, ignores=(Ignore("test_c.py", ""),))
    assert [one.name for one in functions_of(phase, tmp_path, Targets(["."], ["test_c.py"]))] == names


@pytest.mark.parametrize(
    ("path", "old", "new", "best"),
    [
        ("deepspeed/utils/timer.py", "", "x = 1", "test_by_import"),
        ("deepspeed/engine.py", "if a:", "if a and config.PIN_MEMORY:", "test_by_setting"),
        (
            "deepspeed/engine.py",
            "def offload_states():\n    a",
            "def offload_states():\n    b",
            "test_offload",
        ),
    ],
)
def test_a_change_resembles_the_test_that_shares_its_rare_words(path, old, new, best):
    sources = [
        "from deepspeed.utils import timer\ndef test_by_import(): config",
        "def test_by_setting(): config = {'pin_memory': True}",
        "def test_offload(): config",
    ]
    functions = [one for number, text in enumerate(sources) for one in functions_in(f"{number}.py", text)]
    assert functions[likeness(functions, {path: (old, new)}).index(1.0)].name == best
