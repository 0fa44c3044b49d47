"""Confirming the ends and searching a line, where a rule gives each run's result. That takes many trials."""

import itertools
import random
from types import SimpleNamespace

import pytest

from dsci.bisection.candidate import Candidate
from dsci.bisection.conclusion import conclusion
from dsci.bisection.culprits import CulpritSearch
from dsci.bisection.finding import Culprit, Finding
from dsci.bisection.journal import JournalEntry
from dsci.bisection.judge import TRIES_OF_A_TEST, Judge, Line, NoCulprit
from dsci.bisection.last_break import search_last_break
from dsci.bisection.progress import Progress
from dsci.bisection.symptom import RunResult
from dsci.host.secrets import Redactor
from dsci.model.case import Case
from dsci.model.options import Options
from dsci.model.record import PASSES_ALONE, Record
from dsci.store.runs import order_file

TEST = "unit/test_a.py::test_one"
COMMITS = [Candidate((("deepspeed", str(number)),)) for number in range(41)]


def evidence(outcome, **rest):
    outcome, _, error = outcome.partition(" with ")
    message = error if error.startswith("assert") else f"{error or 'ValueError'}: no"
    case = Case(TEST, "plain", outcome, message=message, **rest)
    record = Record("1", "job", status=outcome, pytest_arguments=["unit/", "--pdb", "-m", "nightly"])
    return RunResult(record, [case])


def confirmed(rule, folder, red="failed"):
    def run(candidate, scope, _on_start):
        return JournalEntry(candidate, scope, "folder", 1.0, None), evidence(
            rule(COMMITS.index(candidate), scope)
        )

    judge = Judge(SimpleNamespace(run=run), Progress(Redactor({})))
    red = evidence(red, second_try=PASSES_ALONE)
    request = SimpleNamespace(plan=SimpleNamespace(options=Options()), red=red, red_folder=folder)
    judge.confirm_bad(request, COMMITS[-1])
    judge.confirm_good(COMMITS[0])
    return judge


def search(judge, **rest):
    answer = judge.search(Line([str(number) for number in range(41)], COMMITS.__getitem__, **rest))
    return answer.last_good, answer.first_bad


def test_a_test_that_fails_three_times_in_ten_is_traced_alone(tmp_path):
    chance = random.Random(1)
    judge = confirmed(lambda at, _: "failed" if at >= 27 and chance.random() < 0.3 else "passed", tmp_path)
    assert search(judge) == (26, 27)
    assert judge.scope.pytest_arguments == ("-m", "nightly", TEST)
    failed, judged = judge.failure_rate()
    assert 0 < failed < judged


def test_a_test_that_needs_the_tests_before_it_is_replayed(tmp_path):
    def rule(at, scope):
        return "failed" if at >= 9 and scope.replay else "passed"

    with pytest.raises(NoCulprit, match=f"now passes \\({TRIES_OF_A_TEST} trials"):
        confirmed(rule, tmp_path)
    order_file(tmp_path, "plain").parent.mkdir()
    order_file(tmp_path, "plain").touch()
    assert search(confirmed(rule, tmp_path)) == (8, 9)


def test_a_skipped_test_is_good_only_if_the_good_end_skips_it_too(tmp_path):
    assert search(confirmed(lambda at, _: "failed" if at >= 9 else "skipped", tmp_path)) == (8, 9)
    judge = confirmed(lambda at, _: "failed" if at >= 9 else "skipped" if at >= 6 else "passed", tmp_path)
    assert search(judge) == (5, 9)


def test_a_range_says_where_the_test_first_fails_in_another_way(tmp_path):
    def rule(at, _):
        return "failed" if at >= 9 else "failed with KeyError" if at >= 6 else "passed"

    line = Line([str(number) for number in range(41)], COMMITS.__getitem__)
    culprit_search = CulpritSearch(None, confirmed(rule, tmp_path))
    culprit = culprit_search._boundary(Culprit("alpha", "release", "", ""), line.labels, line).culprit
    assert (culprit.skipped, culprit.earlier_failure) == (["6", "7", "8"], "KeyError: no")
    assert "first fails, in another way, at alpha 6" in conclusion(
        Finding("job", "range", culprits=[culprit])
    )


@pytest.mark.parametrize("touching", [13, 30])
def test_the_use_map_saves_trials_and_cannot_mislead(tmp_path, touching):
    def rule(at, _):
        return "failed" if at >= 13 else "passed"

    plain, hinted = confirmed(rule, tmp_path), confirmed(rule, tmp_path)
    assert search(plain) == search(hinted, can_differ=lambda old, new: old < touching <= new) == (12, 13)
    assert {"12", "13"} <= {trial.tested for trial in hinted.trials}
    if touching == 13:
        assert len(hinted.trials) < len(plain.trials) - 2


def last_break(rule, folder):
    judge = confirmed(rule, folder, red="failed with assert 7 == 1")
    line = Line([str(number) for number in range(41)], COMMITS.__getitem__)
    return search_last_break(judge, line).first_bad, len(judge.trials)


@pytest.mark.parametrize("seed", range(40))
def test_old_failures_with_other_numbers_are_not_blamed_if_they_were_mended(tmp_path, seed):
    broken, mended, culprit = sorted(random.Random(seed).sample(range(1, 41), 3))

    def rule(at, _):
        number = 7 if at >= culprit else 2 if broken <= at < mended else None
        return f"failed with assert {number} == 1" if number else "passed"

    assert last_break(rule, tmp_path)[0] == culprit


def test_a_commit_that_only_changes_the_numbers_of_a_failure_is_not_blamed(tmp_path):
    def rule(at, _):
        return "passed" if at < 9 else f"failed with assert {2 if at < 30 else 7} == 1"

    assert last_break(rule, tmp_path)[0] == 9


def test_numbers_that_differ_in_every_run_cost_one_more_trial(tmp_path):
    def rule(numbers):
        return lambda at, _: "passed" if at < 9 else f"failed with assert {next(numbers)} == 1"

    culprit, trials = last_break(rule(itertools.repeat(7)), tmp_path)
    assert (culprit, *last_break(rule(itertools.count()), tmp_path)) == (9, 9, trials + 1)
