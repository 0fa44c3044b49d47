"""A Python that does not exit after its tests, with the limits cut to a moment."""

import subprocess
import sys

from dsci.engine.actions.testing.events import PytestRun
from dsci.engine.actions.testing.exits import failure_at_exit, notes_on_exit
from dsci.engine.core.shell import Finished
from dsci.host.package_data import PAYLOAD
from dsci.host.supervisor import ProcessResult

SCRIPT = """
import atexit, multiprocessing, os, sys, threading, time
from dsci_payload.testing.start_pytest import end_if_stuck
{leftover}
threading.Thread(target=end_if_stuck, args=(sys.argv[1], 0, 0.5, 3), daemon=True).start()
"""


def ending(tmp_path, leftover):
    run = PytestRun(tmp_path / "events", returned=0)
    command = [sys.executable, "-c", SCRIPT.format(leftover=leftover), run.events]
    finished = Finished(ProcessResult(subprocess.run(command, cwd=PAYLOAD, timeout=120).returncode), [])
    run.read_new_events()
    return failure_at_exit(run, finished, "unit"), notes_on_exit(run, "unit")


def test_an_exit_handler_that_hangs_is_a_failure(tmp_path):
    failure, notes = ending(tmp_path, "def tidy(): time.sleep(1000)\natexit.register(tidy)")
    assert "an exit handler was still running" in failure.cause.message and not notes
    assert "in tidy" in failure.cause.detail


def test_a_process_that_a_test_left_is_a_note(tmp_path):
    # The child ends with its parent, which holds the pipe's other end.
    child = "r, w = os.pipe()\nmultiprocessing.get_context('fork').Process(target=lambda: os.close(w) or os.read(r, 1)).start()"
    failure, notes = ending(tmp_path, child)
    assert not failure and "left a thread or process running" in notes[0]
