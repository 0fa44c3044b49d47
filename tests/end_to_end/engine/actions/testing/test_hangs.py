"""What a test leaves behind must not stall the job."""

import shutil

import pytest
from support.repositories import write
from support.verdicts import PLAIN
from support.wheels import make_wheel


def test_a_thread_that_outlives_the_tests_does_not_keep_pytest(rig, checkout):
    test = "import threading\ndef test_it():\n    threading.Thread(target=threading.Event().wait).start()\n"
    write(checkout, {"tests/unit/test_thread.py": test})
    result = rig.run(*PLAIN, quiet=True).green()
    assert result.phases["plain"]["tests"]["passed"] == 2 and "pytest had to be ended" in result.output


@pytest.mark.parametrize(
    ("handler", "cause"),
    [
        ("time.sleep(17) or os.abort()", "After the last test of plain, pytest was killed by signal 6"),
        ("os._exit(5)", "After the last test of plain, pytest exited with status 5"),
    ],
)
def test_a_pytest_that_does_not_end_well_after_its_tests_is_red(rig, checkout, handler, cause):
    test = f"import atexit, os, time\ndef test_it():\n    atexit.register(lambda: {handler})\n"
    write(checkout, {"tests/unit/test_exit.py": test})
    result = rig.run(*PLAIN).red()
    assert cause in result.cause["message"] and result.phases["plain"]["tests"]["passed"] == 2


def test_a_dead_builders_jit_lock_is_removed_while_tests_wait_and_a_live_one_is_kept(rig, checkout):
    # torch's protocol: the builder makes the file and keeps it open, and others wait until it is gone.
    test = """
        import os, pathlib, subprocess, sys, time
        def test_it():
            dead, live = (pathlib.Path(os.environ["TORCH_EXTENSIONS_DIR"], op, "lock") for op in ("dead", "live"))
            for lock in (dead, live):
                lock.parent.mkdir(exist_ok=True)
            with live.open("x"):
                subprocess.run([sys.executable, "-c", f"import os; lock = open({str(dead)!r}, 'x'); os.abort()"])
                while dead.exists():
                    time.sleep(0.05)
                assert live.exists()
            live.unlink()
    """
    write(checkout, {"tests/unit/test_lock.py": test})
    assert "left on the JIT op dead" in rig.run(*PLAIN, "--timeout", "300").green().notes


@pytest.mark.parametrize(("lock", "kept"), [("FileBaton", False), ("FileLock", True), ("Unknown", True)])
def test_a_jit_build_with_a_lock_file_is_removed_only_if_torch_would_wait_for_it(
    rig, checkout, shared, tmp_path, lock, kept
):
    wheelhouse = shutil.copytree(shared / "wheelhouse", tmp_path / "wheels")
    make_wheel(wheelhouse, f"builder_{lock}", "1.0", files={"torch/utils/cpp_extension.py": f"{lock}(path)"})
    test = """
        import os, pathlib
        def test_it():
            lock = pathlib.Path(os.environ["TORCH_EXTENSIONS_DIR"], "op", "lock")
            assert lock.parent.exists() == (os.environ["EXPECTED"] == "True")
            lock.parent.mkdir(exist_ok=True)
            lock.touch()
    """
    files = {"requirements/requirements.txt": f"builder_{lock}\n", "csrc/own.h": f"// {tmp_path}"}
    write(checkout, {**files, "tests/unit/test_lock.py": test})
    for expected in (False, kept):
        result = rig.run(*PLAIN, "--wheelhouse", wheelhouse, EXPECTED=expected).green()
        assert result.phases["plain"]["tests"] == {"passed": 2, "failed": 0, "skipped": 0, "flaky": 0}
        assert ("cannot free the lock of a JIT build" in result.notes) == (lock == "Unknown")


def test_a_forked_test_that_times_out_or_exits_fails_alone(rig, checkout, tmp_path):
    tests = f"""
        import multiprocessing, pathlib, pytest, time
        PID = pathlib.Path({str(tmp_path / "pid")!r})
        def test_a_hang():
            rank = multiprocessing.Process(target=time.sleep, args=[600])
            rank.start()
            PID.write_text(str(rank.pid))
            time.sleep(600)
        def test_b_exit():
            pytest.exit("the ranks hung")
        def test_c_the_rank_is_gone():
            command = pathlib.Path("/proc", PID.read_text(), "cmdline")
            assert not command.exists() or not command.read_text()
    """
    write(checkout, {"tests/unit/test_slow.py": tests})
    in_order = ("--timeout=3", "-n", "0", "-p", "no:randomly")
    result = rig.run("mini_tests", "--phase", "parallel", "--timeout", "300", "--", *in_order).red()
    assert result.phases["parallel"]["tests"] == {"passed": 2, "failed": 2, "skipped": 0, "flaky": 0}
    assert "pytest.exit: the ranks hung" in result.output and "INTERNALERROR" not in result.output
