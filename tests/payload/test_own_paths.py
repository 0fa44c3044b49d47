"""Paths of the job's copy, as the user sees them."""

import pytest
from support.repositories import write

from dsci.host.own_paths import OwnPaths


@pytest.fixture
def shown(tmp_path):
    write(
        tmp_path / "my checkout",
        dict.fromkeys(("tests/unit/test_a.py", "tests/conftest.py", "deepspeed/a.py", "setup.py"), ""),
    )
    write(tmp_path / "the copy", {"tests/unit/made.py": "", "../venv/torch.py": ""})

    def shown(text, typed_in="my checkout/tests/unit"):
        paths = OwnPaths(
            f"{tmp_path}/the copy", f"{tmp_path}/my checkout", f"{tmp_path}/{typed_in}", ["tests"]
        )
        return paths.in_text(text.replace("TOP", str(tmp_path))).replace(str(tmp_path), "TOP")

    return shown


@pytest.mark.parametrize(
    ("text", "own"),
    [
        ("unit/test_a.py::test_it[1] PASSED", "test_a.py::test_it[1] PASSED"),
        ("../deepspeed/a.py:12: KeyError", "../../deepspeed/a.py:12: KeyError"),
        ("first at tests/unit/test_a.py:3:", "first at test_a.py:3:"),
        ('  File "deepspeed/a.py", line 3', '  File "../../deepspeed/a.py", line 3'),
        ("> TOP/the copy/deepspeed/a.py(3)f()", "> ../../deepspeed/a.py(3)f()"),
        ("\x1b[31mconftest.py\x1b[0m:7: in f", "\x1b[31m../conftest.py\x1b[0m:7: in f"),
        ("../../venv/torch.py:1: in f", "TOP/venv/torch.py:1: in f"),
    ],
)
def test_a_path_opens_from_where_the_command_was_typed(shown, text, own):
    assert shown(text) == own


@pytest.mark.parametrize(
    "text",
    [
        "assert 'unit/test_a.py' == x",
        "setup.py builds no op",
        "TOP/the copy/tests/unit/made.py:1",
        "unit/test_a.pyc",
    ],
)
def test_data_prose_and_files_that_only_the_copy_has_stay(shown, text):
    assert shown(text) == text


def test_from_outside_the_checkout_paths_are_whole(shown):
    assert shown("unit/test_a.py:1", typed_in="elsewhere") == "TOP/my checkout/tests/unit/test_a.py:1"
