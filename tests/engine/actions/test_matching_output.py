"""Seeded property tests of what is matched in other programs' output."""

import random
import textwrap

from dsci.engine.actions.command_failure import command_failure
from dsci.engine.actions.testing.events import PytestRun
from dsci.engine.actions.testing.excuses import is_known_message
from dsci.engine.actions.testing.exits import broken
from dsci.engine.core.shell import Command, Finished
from dsci.host.supervisor import ProcessResult

NOISE = [
    "", "yapf....................Passed", "check json.......(no files to check)Skipped", "12:30:01 started",
    "gone.py:3: no such file here", "/etc/hostname:1: outside", "../up.py:1: above", "\x1b[31m\x1b[0m", "é" * 5000 + ":1:",
    "a\0b:1: null",
]  # fmt: skip


def test_a_finding_is_found_among_any_noise(tmp_path):
    (tmp_path / "a b.py").touch()
    pick = random.Random(4)
    for _ in range(200):
        line = pick.randint(1, 999)
        place = pick.choice(["a b.py", "./a b.py", f"{tmp_path}/a b.py", "\x1b[1ma b.py\x1b[0m"])
        lines = pick.choices(NOISE, k=8)
        lines.insert(pick.randint(0, 8), f"{place}:{line}{pick.choice([':', ':7:'])} it is wrong")
        cause = command_failure(
            "lint", Command([], tmp_path), Finished(ProcessResult(1), lines), tmp_path
        ).cause
        assert (cause.file, cause.line, cause.message) == (
            "a b.py",
            line,
            "lint exited with status 1: it is wrong",
        )
        assert "it is wrong" in cause.detail and "Passed" not in cause.detail


def test_a_known_message_must_be_the_exceptions_own_words():
    pick = random.Random(5)
    for _ in range(200):
        tags, rest = (
            pick.choice(["", "[FT Error] ", "[a][b c] GEMM: "]),
            pick.choice(["", " for MoE", "\nmore"]),
        )
        assert is_known_message(f"RuntimeError: {tags}No kernel{rest}", "No kernel")
        before = pick.choice(
            ["AssertionError: ", "Failed: ", "assert '", "KeyError: '", "OSError: RuntimeError: ", "E: x\n"]
        )
        assert not is_known_message(f"{before}{tags}No kernel{rest}", "No kernel")


def test_every_failed_hook_is_named_and_a_fallback_is_not_blamed(tmp_path):
    def cause(text):
        return command_failure(
            "it", Command([], tmp_path), Finished(ProcessResult(1), text.splitlines()), tmp_path
        ).cause

    for name in ("a.py", "b.py"):
        (tmp_path / name).touch()
    hooks = cause(
        "yapf.....Failed\n- hook id: yapf\njson.....Passed\nflake8.....Failed\na.py:3:1: F821 undefined"
    )
    assert hooks.message.endswith("failed: yapf, flake8") and (hooks.file, hooks.line) == ("a.py", 3)
    frames = [
        f'Traceback:\n  File "{name}", line 2, in x\n  File "/lib/c.py", line 9\n'
        for name in ("a.py", "b.py")
    ]
    assert cause(f"{frames[0]}ImportError: torch\n{frames[1]}ImportError: torch").file == "a.py"
    assert cause(f"{frames[0]}ImportError: optional\n{frames[1]}KeyError: 1").file == "b.py"


def test_an_import_that_stops_pytest_is_shown_by_the_projects_own_frames(tmp_path):
    (tmp_path / "a.py").touch()
    traceback = f"""\
        Traceback (most recent call last):
          File "/lib/pytest_randomly.py", line 181, in _reseed
            entry.load()
          File "{tmp_path}/a.py", line 43, in <module>
            import gone
          File "<frozen importlib._bootstrap>", line 1204, in _gcd_import
        ModuleNotFoundError: No module named 'gone'"""
    lines = [f"INTERNALERROR> {line}" for line in textwrap.dedent(traceback).splitlines()]
    cause = broken(PytestRun(tmp_path), Finished(ProcessResult(3), lines), 0, tmp_path, tmp_path).cause
    assert cause.message == "pytest could not start: ModuleNotFoundError: No module named 'gone'"
    assert (cause.file, cause.line, len(cause.detail.splitlines())) == ("a.py", 43, 3)


def test_a_crash_is_shown_from_its_innermost_call(tmp_path):
    lines = [
        "Fatal Python error: Aborted",
        '  File "a.py", line 3 in f',
        *['  File "b.py", line 1 in g'] * 90,
    ]
    cause = broken(PytestRun(tmp_path), Finished(ProcessResult(-6), lines), 0, tmp_path, tmp_path).cause
    assert "a.py" in cause.detail
