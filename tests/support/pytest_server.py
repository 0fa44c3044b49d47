"""A script that imports pytest once, and then runs it in a fork for each request on its input.

A request is a line of JSON with a folder, variables and arguments. The answer has each test's result.
"""

import json
import os
import sys
import tempfile

import pytest


class Results:
    def __init__(self):
        self.by_test = {}

    def pytest_runtest_logreport(self, report):
        # A shared fixture's clean-up is reported for whichever test comes last.
        if report.when == "call" or (report.when != "teardown" and not report.passed):
            self.by_test[report.nodeid] = [report.outcome, report.capstdout]


def serve(request, answer):
    os.chdir(request["folder"])
    os.environ.update(request["variables"])
    os.dup2(os.open(request["log"], os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 1)
    os.dup2(1, 2)
    if "DSCI_USE" in os.environ:
        from dsci_payload.recording import recorder

        recorder.start()
    results = Results()
    pytest.main(request["arguments"], plugins=[results])
    answer.write(json.dumps(results.by_test).encode())
    answer.flush()
    sys.stdout.flush()


if __name__ == "__main__":
    import gc

    import _pytest.config
    import dsci_payload.recording.recorder
    import pytest_forked  # noqa: F401

    del sys.path[0], dsci_payload
    for name in _pytest.config.default_plugins:
        __import__(f"_pytest.{name}")
    gc.freeze()
    for line in sys.stdin:
        with tempfile.TemporaryFile() as file:
            if not os.fork():
                try:
                    serve(json.loads(line), file)
                finally:
                    os._exit(0)
            os.wait()
            file.seek(0)
            print(file.read().decode() or "{}", flush=True)
