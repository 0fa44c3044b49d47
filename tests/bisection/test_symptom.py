"""Telling the failure that is being traced from any other."""

import random

import pytest

from dsci.bisection.symptom import RunResult
from dsci.model.case import Case
from dsci.model.record import FAILS_AGAIN, PASSES_ALONE, Cause, Record, StepResult

TEST = "unit/test_a.py::test_one"
BUILD = "build deepspeed"


def failing(message, statement="assert parts[P] == N", test=TEST, line=7, **rest):
    traceback = f"    def test_one():\n>       {statement}\nE       {message}\n\nunit/test_a.py:{line}: Error"
    return Case(test, "plain", "failed", message=message, traceback=traceback, line=line, **rest)


def run(*cases, causes=(), steps=()):
    return RunResult(Record("1", "job", causes=list(causes), steps=list(map(StepResult, steps))), list(cases))


def broken_setup(error):
    detail = f'Traceback (most recent call last):\n  File "setup.py", line 3\n{error}'
    return run(causes=[Cause("setup.py exited with status 1.", detail=detail, step=BUILD)], steps=[BUILD])


@pytest.mark.parametrize(
    ("trial", "outcome"),
    [
        (run(failing("assert 12 == 8", line=90)), "failed"),
        (run(failing("assert 9 == 8", statement="assert len(parts) == P")), "skipped"),
        (run(failing("NameError: name 'x' is not defined")), "skipped"),
        (run(Case(TEST, "plain"), failing("assert 9 == 8", test="unit/test_a.py::test_two")), "passed"),
        (run(Case(TEST, "plain", "skipped", message="no GPU")), "absent"),
        (run(causes=[Cause(f"No phase of this run has {TEST}.")]), "absent"),
        (run(failing("SyntaxError: invalid syntax", test="unit/test_a.py")), "skipped"),
        (run(failing("assert 9 == 8", test="unit/test_a.py::test_two")), "skipped"),
        (broken_setup("ImportError: no"), "skipped"),
    ],
)
def test_only_the_same_failure_of_the_same_test_counts(trial, outcome):
    (symptom,) = run(failing("assert 9 == 8")).symptoms()
    assert trial.judge(symptom)[0] == outcome


def test_numbers_addresses_and_paths_do_not_make_another_failure():
    chance = random.Random(1)

    def message(name):
        number, address, folder = chance.uniform(-9, 9), chance.getrandbits(48), chance.getrandbits(20)
        return f"RuntimeError: '{name}' is {number:.4f} in <Engine at {address:#x}>, see /tmp/t{folder}/log"

    for _ in range(100):
        (symptom,) = run(failing(message("loss"))).symptoms()
        assert run(failing(message("loss"))).judge(symptom)[0] == "failed"
        assert run(failing(message("norm"))).judge(symptom)[0] == "skipped"


def test_a_message_that_changes_by_itself_is_traced_by_its_exception():
    (symptom,), (again,) = (run(failing(f"KeyError: '{key}'")).symptoms() for key in ("qzx", "wvu"))
    loose = symptom.loosened(again)
    assert run(failing("KeyError: 'other'")).judge(loose)[0] == "failed"
    assert run(failing("TypeError: 'other'")).judge(loose)[0] == "skipped"


def test_a_broken_build_is_told_from_another_by_its_error():
    (symptom,) = broken_setup("ModuleNotFoundError: No module named 'a'").symptoms()
    assert broken_setup("ModuleNotFoundError: No module named 'a'").judge(symptom)[0] == "failed"
    assert broken_setup("ModuleNotFoundError: No module named 'b'").judge(symptom)[0] == "skipped"
    assert run(steps=[BUILD]).judge(symptom)[0] == "passed"
    assert run(causes=[Cause("uv failed.", step="environment")]).judge(symptom)[0] == "skipped"


def test_a_file_that_could_not_be_imported_is_mended_once_its_tests_run():
    (symptom,) = run(failing("ImportError: no", test="unit/test_a.py")).symptoms()
    assert run(failing("assert 1 == 2")).judge(symptom)[0] == "passed"


def test_the_commonest_failure_is_traced_by_its_quickest_steady_test():
    symptoms = run(
        failing("OSError: rare", test="a", seconds=0.1),
        failing("ValueError: 1", test="b", seconds=9, second_try=FAILS_AGAIN),
        failing("ValueError: 2", test="c", seconds=2, second_try=FAILS_AGAIN),
        failing("ValueError: 3", test="d", seconds=1, second_try=PASSES_ALONE),
    ).symptoms()
    assert [symptom.test for symptom in symptoms] == ["c", "a"]
