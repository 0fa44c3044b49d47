"""What `--failed` repeats, and when a failure is forgotten. Each run here is given its tests' results."""

from pathlib import Path

import pytest
from support.repositories import write

from dsci.catalog import find_job
from dsci.engine.actions.testing.chosen import choose_tests, only_failures, targets_of
from dsci.engine.actions.testing.earlier_failures import EarlierFailures
from dsci.engine.core.plan import make_plan
from dsci.engine.lifecycle import new_record
from dsci.model.case import Case, count
from dsci.model.errors import Failure
from dsci.model.options import parse_options
from dsci.model.record import KNOWN_FAILURE, PASSES_ALONE, PhaseResult
from dsci.store.failures import remember_failures

A, B = "unit/a.py::test_a", "unit/b.py::test_b"
OUTCOMES = {
    "excused": {"outcome": "skipped", "message": f"{KNOWN_FAILURE}no kernel"},
    "passes alone": {"outcome": "failed", "second_try": PASSES_ALONE},
}


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("DSCI_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    write(plan("").workspace.tree("deepspeed"), {"tests/unit/a.py": "", "tests/unit/b.py": ""})


def plan(typed):
    job = find_job("cpu_torch_latest")
    return make_plan(job, parse_options(job, typed.split()), Path.cwd())


def run(typed, outcomes, imported=(), status="passed", broke=False):
    """Gives what the run says of a failure that it was to repeat and did not mend."""
    planned = plan(typed)
    phase = planned.phases[0]
    cases = {
        name: Case(name, phase.name, run_folder=Path("run"), **OUTCOMES.get(outcome, {"outcome": outcome}))
        for name, outcome in outcomes.items()
    }
    chosen = only_failures(planned, phase, choose_tests(planned, phase, targets_of(planned, phase)))
    result = PhaseResult(phase.name, status, tests=count(list(cases.values())), broke=broke)
    result.narrowed = not chosen.is_whole_phase
    earlier = EarlierFailures(planned, chosen, result, cases, imported)
    result.settled = earlier.settled()
    record = new_record(planned, ["dsci", "run", planned.job.name])
    record.status, record.phases = status, [result]
    remember_failures(planned.home, record, list(cases.values()))
    cause = earlier.unmended()
    return f"{cause.message} {cause.cure}" if cause else ""


def stored():
    return {test.id: test.is_recent for test in plan("").stored_failures}


def test_failed_repeats_the_conditions_and_typed_options_win():
    typed = "--ranks 2 --seed 7 --env A=1 --env B=1 --env TOKEN=*** --offline -- -xm nightly -W error -k a"
    run(typed, {A: "failed"})
    options = plan("--failed --env B=2 -- --pdb").options
    assert (options.ranks, options.seed, dict(options.variables)) == (2, 7, {"A": "1", "B": "2"})
    assert options.pytest_arguments == ("-m", "nightly", "-W", "error", "--pdb") and not options.offline
    assert plan("--failed --ranks 4").options.ranks == 4
    # As a container is told it.
    assert plan(" ".join([*options.arguments(), "--", *options.pytest_arguments])).options == options


def test_conditions_that_contradict_the_typed_options_are_named():
    run("--with torch==2.9.1", {A: "failed"})
    with pytest.raises(Failure, match=r"--failed repeats --with torch==2\.9\.1"):
        plan("--failed --torch host")


@pytest.mark.parametrize("repeat", ["--failed --ranks 1", "-- --lf"])
@pytest.mark.parametrize(("now", "words"), [({B: "skipped"}, "now it skips"), ({}, "it was not run")])
def test_a_failure_that_skips_or_is_not_run_stays_with_its_conditions(repeat, now, words):
    run("--ranks 2", {A: "failed", B: "failed"})
    said = run(repeat, {A: "passed", **now})
    assert B in said and words in said and "It failed with --ranks 2" in said
    assert stored() == {B: True} and plan("--failed").options.ranks == 2


@pytest.mark.parametrize(
    ("typed", "outcomes", "ending"),
    [
        ("", {A: "passed", B: "skipped"}, {}),
        ("--ranks 2 --shard 1/2", {A: "passed"}, {}),
        ("--ranks 2", {A: "passed"}, {"status": "cancelled"}),
        ("--ranks 2 -- unit/", {A: "passed"}, {"status": "cancelled"}),
        ("--ranks 2 -- -v", {A: "passed"}, {"status": "failed", "broke": True}),
        ("--ranks 2", {A: "passed", "unit/b.py": "failed"}, {}),
        ("--ranks 2 -- -x unit/", {A: "failed"}, {}),
        ("-- unit/b.py", {B: "skipped"}, {}),
        ("--failed -- -k test_a", {A: "passed"}, {}),
    ],
)
def test_a_run_that_did_not_pass_a_failure_leaves_it_for_failed(typed, outcomes, ending):
    run("--ranks 2", {A: "failed", B: "failed"})
    assert not run(typed, outcomes, **ending)
    assert stored()[B]


def test_after_a_choice_of_other_tests_a_failure_is_left_for_lf():
    run("", {A: "failed", B: "failed"})
    run("-- unit/a.py", {A: "passed"})
    assert stored() == {B: False}
    with pytest.raises(Failure, match="--lf"):
        plan("--failed")


@pytest.mark.parametrize(
    ("typed", "outcomes"),
    [
        ("--failed", {B: "passed"}),
        ("--failed", {B: "excused"}),
        ("--failed", {f"{B}[new]": "passed"}),
        ("--failed --accept-loss", {B: "skipped"}),
        ("--ranks 2", {A: "passed", B: "skipped"}),
        ("--ranks 2", {A: "passed"}),
    ],
)
def test_a_failure_is_forgotten_once_it_is_mended_or_lost_on_purpose(typed, outcomes):
    run("--ranks 2", {B: "failed"})
    assert not run(typed, outcomes) and not stored()


def test_a_file_is_mended_once_it_imports_even_if_the_phase_has_none_of_its_tests():
    run("", {"unit/a.py": "failed", "unit/b.py": "failed"})
    assert "unit/b.py" in run("--failed", {"unit/b.py": "skipped"}, imported=["unit/a.py", "unit/b.py"])
    assert stored() == {"unit/b.py": True}


def test_a_test_that_passed_alone_is_mended_only_among_the_others():
    run("", {A: "passed", B: "passes alone"})
    assert "--replay run" in run("--failed", {B: "passed"})
    run("--replay run", {A: "passed", B: "passed"})
    assert not stored()


def test_a_phase_that_broke_is_repeated_whole():
    run("", {}, status="failed", broke=True)
    repeat = plan("--failed")
    phase = repeat.phases[0]
    chosen = only_failures(repeat, phase, choose_tests(repeat, phase, targets_of(repeat, phase)))
    assert (chosen.paths, chosen.only) == (["unit/"], [])
    run("--failed -- unit/a.py", {A: "passed"})
    assert stored()
    assert not run("--failed", {A: "passed", B: "passed"}) and not stored()


def test_failures_that_an_earlier_release_stored_are_repeated():
    run("", {A: "failed"})
    (file,) = plan("").home.history.glob("*/failed-*.json")
    file.write_text(f'[{{"phase":"parallel","id":"{B}","is_recent":true}}]')
    assert [test.id for test in plan("--failed").failures_to_repeat] == [B]
