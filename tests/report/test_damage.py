import shutil

import pytest

from dsci.model.record import Counts, PhaseResult, StepResult
from dsci.store.home import in_use

THREE = {f"a.py::t{n}": "passed" for n in range(3)}


def test_an_older_run_does_not_speak_for_one_that_lost_its_record(store, tmp_path):
    store.add(THREE, published=True)
    red = store.add({"a.py::t0": "failed: E"}, published=True)
    (red / "record.json").unlink()
    shutil.copytree(red, tmp_path / "artifacts/run-demo")
    for name in ("", "demo", red.name, red, store.home.runs, tmp_path / "artifacts"):
        done = store.run("report", "--check", "--run", name)
        assert (done.returncode, done.stdout) == (1, "")
        assert "is damaged: it has lost its record.json" in done.stderr
    store.add(THREE)
    for name in ("", store.home.runs):
        assert store.report("--check", "--run", name).startswith("PASSED")


def test_a_run_that_is_starting_or_was_killed_then_is_not_damage(store):
    green, starting = store.add(THREE), store.add()
    (starting / "record.json").rename(starting / ".record.json.1.part")
    with in_use(starting):
        assert store.json("--check")["id"] == green.name
    (starting / "junit").rmdir()
    assert store.json("--check")["id"] == green.name


@pytest.mark.parametrize(
    ("counts", "tests", "message"),
    [
        (Counts(passed=3), None, "unit.xml has no test, and the record 3 passed."),
        (Counts(passed=2), THREE, "unit.xml has 3 passed, and the record 2 passed."),
        (Counts(passed=2, failed=1), THREE, "and the record 2 passed, 1 failed."),
        (Counts(passed=3), THREE | {"a.py::t0": "skipped: r"}, "has 2 passed, 1 skipped, and"),
        (Counts(), THREE, "has 3 passed, and the record no test."),
    ],
)
def test_a_record_and_a_junit_file_that_disagree_fail(store, counts, tests, message):
    phase = PhaseResult("unit", "passed", "junit/unit.xml", counts, narrowed=False)
    store.add(tests, junit=None if tests else b"<testsuites/>", phases=[phase])
    done = store.run("report", "--check")
    assert done.returncode == 1 and done.stdout.startswith("FAILED") and message in done.stdout


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"phases": [PhaseResult("unit", "passed", tests=Counts(passed=3))]}, "names no JUnit file"),
        ({"phases": [PhaseResult("other", "passed")]}, "has no phase for unit.xml"),
        ({"steps": [StepResult("install", "failed")]}, "The step install failed."),
    ],
)
def test_a_green_record_that_its_run_contradicts_fails(store, fields, message):
    store.add(THREE, **fields)
    done = store.run("report", "--check")
    assert done.returncode == 1 and message in done.stdout
