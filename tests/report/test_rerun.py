import random
import shlex
import subprocess

from dsci.model.case import Case
from dsci.model.record import PhaseResult, Record
from dsci.report.rerun import failed_tests_command, repeat_command

PHASES = [PhaseResult("unit"), PhaseResult("sequential"), PhaseResult("mii", project="mii")]


def record(command, *pytest_arguments):
    return Record(
        "id", "demo", repeat=command.split(), pytest_arguments=list(pytest_arguments), phases=PHASES
    )


def failed(*tests, phase="unit"):
    return [Case(test, phase, "failed") for test in tests]


def test_pytest_arguments_follow_the_job_options():
    assert repeat_command(record("dsci run demo", "-k", "a or b")) == "dsci run demo -- -k 'a or b'"
    assert repeat_command(record("nox -s demo", "-x")) == "nox -s demo -- -- -x"
    assert repeat_command(record("nox -s demo -- --offline", "-x")) == "nox -s demo -- --offline -- -x"


def test_no_command_starts_a_debugger_again():
    run = record("dsci run demo", "--pdb", "-x", "--trace")
    assert repeat_command(run) == "dsci run demo -- -x"
    assert failed_tests_command(run, failed("a.py::x")) == "dsci run demo --phase unit -- -x a.py::x"


def test_failed_tests_replace_the_phases_shard_and_targets_but_keep_the_options():
    run = record(
        "dsci run demo --phase old --shard 1/2 --offline", "-m", "nightly", "unit/", "--ignore", "unit/x"
    )
    cases = [*failed("a.py::x"), Case("a.py::fine", "unit"), *failed("b.py::y", phase="sequential")]
    assert failed_tests_command(run, cases) == (
        "dsci run demo --offline --phase unit --phase sequential"
        " -- -m nightly --ignore unit/x a.py::x b.py::y"
    )


def test_each_project_gets_its_own_command():
    cases = [*failed("unit/a.py::x"), *failed("test_b.py::y", phase="mii")]
    assert failed_tests_command(record("dsci run demo"), cases).splitlines() == [
        "dsci run demo --phase unit -- unit/a.py::x",
        "dsci run demo --phase mii -- test_b.py::y",
    ]


def test_many_failures_fall_back_to_files_and_then_to_phases():
    run = record("dsci run demo")
    in_two_files = failed(*(f"{n % 2}.py::x[{n}]" for n in range(100)))
    assert failed_tests_command(run, in_two_files) == "dsci run demo --phase unit -- 0.py 1.py"
    assert (
        failed_tests_command(run, failed(*(f"{n}.py::x" for n in range(100)))) == "dsci run demo --phase unit"
    )


def test_a_shell_gives_back_exactly_the_failed_tests():
    pick = random.Random(3)
    pieces = ["'", '"', " ", "$HOME", "$(echo x)", "`", ";", "\\", "*", "##[", "é", "!", "::"]
    for _ in range(20):
        tests = [f"a.py::t{n}[{''.join(pick.choices(pieces, k=6))}]" for n in range(10)]
        command = failed_tests_command(record("dsci run demo"), failed(*tests))
        echoed = subprocess.run(["sh", "-c", f"printf '%s\\n' {command}"], capture_output=True, text=True)
        assert echoed.stdout.splitlines()[6:] == shlex.split(command)[6:] == tests
        assert "##[" not in command
