"""No test can hang a job."""

import json
import subprocess
import sys

import psutil
import pytest
from support.repositories import write
from support.verdicts import PLAIN, TWO_RANKS, cases, outcomes

from dsci.engine.actions.testing import deadlines
from dsci.engine.actions.testing.events import PytestRun
from dsci.host.package_data import PAYLOAD

HANGS = """
    import ctypes, os, pathlib, pytest, signal
    from ranks import Distributed, barrier, on_ranks

    def stuck_in_native_code():
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        pathlib.Path({pids!r}, str(os.getpid())).touch()
        while True:
            # This keeps the interpreter's lock, so no Python code can run in the process.
            ctypes.PyDLL(None).sleep(600)

    def one_rank_hangs(rank):
        if rank == 1:
            stuck_in_native_code()
        barrier()

    @pytest.fixture
    def hung_ranks():
        on_ranks(one_rank_hangs)

    @pytest.fixture
    def hung_clean_up():
        yield
        stuck_in_native_code()

    class TestRanks(Distributed):
        @pytest.mark.xfail
        def test_body(self):
            on_ranks(one_rank_hangs)

    def test_fixture(hung_ranks):
        assert os

    def test_clean_up(hung_clean_up):
        assert os
"""
QUICK = "".join(f"def test_{number}():\n    assert True\n" for number in range(6))


@pytest.mark.parametrize(("phase", "arguments"), [("plain", []), ("plain", ["-n", "2"]), ("parallel", [])])
def test_a_hung_test_fails_with_each_ranks_stack_and_the_others_run(
    rig, checkout, tmp_path, phase, arguments
):
    (tmp_path / "pids").mkdir()
    hangs = HANGS.format(pids=str(tmp_path / "pids"))
    write(checkout, {"tests/unit/test_hangs.py": hangs, "tests/unit/test_quick.py": QUICK})
    result = rig.run(
        "mini_tests", "--phase", phase, *TWO_RANKS, "--test-timeout", "5", "--", *arguments
    ).red()
    assert result.phases[phase]["tests"] == {"passed": 7, "failed": 3, "skipped": 0, "flaky": 0}
    found = {name: case.find("failure") for name, case in cases(result, phase).items()}
    for name in ("test_body", "test_fixture"):
        assert found[name].get("message") == "The test hung: it ran past 5 s"
        first, second = found[name].text.split("Rank 1 stood at:\n")
        assert "Rank 0 stood at" in first and "in barrier" in first
        assert second.startswith("  tests/unit/test_hangs.py:10 in stuck_in_native_code")
    assert "in hung_clean_up" in found["test_clean_up"].text
    assert "Rank 1 stood at" in rig.dsci("report").stdout
    left = [int(file.name) for file in (tmp_path / "pids").iterdir()]
    assert len(left) == 3
    assert all(not psutil.pid_exists(pid) or psutil.Process(pid).status() == "zombie" for pid in left)


def test_tests_do_not_wait_behind_a_hung_worker(rig, checkout, tmp_path):
    # The hung test ends only once nearly all the others have run.
    tests = f"""
        import os, pathlib, pytest, time
        DONE = pathlib.Path({str(tmp_path / "done")!r})
        def test_slow():
            while len(os.listdir(DONE)) < 39:
                time.sleep(0.1)
        @pytest.mark.parametrize("number", range(40))
        def test_quick(number):
            (DONE / str(number)).touch()
    """
    (tmp_path / "done").mkdir()
    write(checkout, {"tests/unit/test_a.py": tests})
    options = ("--test-timeout", "60", "--", "-p", "no:randomly")
    assert rig.run("mini_tests", "--phase", "parallel", *options).green().phases["parallel"]["workers"] > 1


def test_a_rank_that_fails_or_dies_while_the_other_waits_is_the_cause(rig, checkout):
    tests = """
        import ctypes, pytest
        from ranks import Distributed, barrier, on_ranks
        def raises(rank):
            assert rank == 0
            barrier()
        def fails(rank):
            pytest.fail("no good") if rank else barrier()
        def crashes(rank):
            ctypes.string_at(0) if rank else barrier()
        class TestRanks(Distributed):
            @pytest.mark.parametrize("function", [raises, fails, crashes])
            def test(self, function):
                on_ranks(function)
    """
    write(checkout, {"tests/unit/test_ranks.py": tests})
    result = rig.run(
        "mini_tests", "--phase", "parallel", *TWO_RANKS, "--timeout", "300", "--", "-n", "4"
    ).red()
    found = {name: case.find("failure") for name, case in cases(result, "parallel").items()}
    assert found["test[raises]"].get("message") == "AssertionError: assert rank == 0"
    assert "Rank 0 stood at" in found["test[raises]"].text
    assert found["test[fails]"].get("message") == "Failed: no good"
    assert found["test[crashes]"].get("message") == "Rank 1 died (Segmentation fault)"
    assert ("tests/unit/test_ranks.py", 10) in [
        (one["file"], one["line"]) for one in rig.report()["failures"]
    ]
    assert "Segmentation fault" in found["test[crashes]"].text and "in crashes" in found["test[crashes]"].text


def test_a_slow_test_within_its_deadline_passes(rig, checkout):
    write(
        checkout,
        {"tests/unit/test_slow.py": "import time\ndef test_a():\n    time.sleep(3)\ntest_b = test_a\n"},
    )
    assert set(outcomes(rig.run(*PLAIN, "--test-timeout", "5").green(), "plain").values()) == {"passed"}


@pytest.mark.parametrize("file", ["test_import.py", "conftest.py"])
def test_a_hang_outside_any_test_is_ended_too(tmp_path, monkeypatch, file):
    monkeypatch.setattr(deadlines, "LEAST_SECONDS_TO_START", 5)
    write(tmp_path, {file: "import time\ntime.sleep(600)\n", "events": "", "pytest.ini": ""})
    request = {"events": str(tmp_path / "events"), "stacks": str(tmp_path)}
    request |= {"keyboard": "", "has_terminal": False, "other_phases": {}, "own_paths": None, "budget": None}
    (tmp_path / "request").write_text(json.dumps(request))
    monkeypatch.setenv("DSCI_EVENTS", request["events"])
    session = PytestRun(tmp_path / "events")
    watcher = deadlines.Deadlines(session, tmp_path, 1, print)
    command = [
        sys.executable,
        PAYLOAD,
        "testing.start_pytest",
        "-p",
        "dsci_payload.testing.plugin",
        "--dsci-request=request",
    ]
    with watcher.enforced(), subprocess.Popen(command, cwd=tmp_path) as process:
        while process.poll() is None and not watcher.stalled.wait(0.1):
            pass
        process.kill()
    if file == "conftest.py":
        assert "outside any test" in session.stopped
    else:
        assert "test_import.py:2 in <module>" in session.activities[0].stacks and watcher.stalled.is_set()


def test_a_test_that_the_signal_wakes_fails_alone(rig, checkout):
    tests = "import ctypes, time\ndef test_a():\n    ctypes.CDLL(None).sleep(600)\ndef test_b():\n    time.sleep(2)\n"
    write(checkout, {"tests/unit/test_wakes.py": tests})
    found = outcomes(rig.run(*PLAIN, "--test-timeout", "4", "--", "-p", "no:randomly").red(), "plain")
    assert (found["test_a"], found["test_b"]) == ("failed", "passed")


def test_an_import_that_ends_only_one_worker_is_red(rig, checkout):
    test = "import os\nif os.environ['PYTEST_XDIST_WORKER'] == 'gw0':\n    os.abort()\ndef test_it():\n    assert os\n"
    write(checkout, {"tests/unit/test_import.py": test})
    assert "this file was being imported" in rig.run(*PLAIN, "--", "-n", "2").red().output
