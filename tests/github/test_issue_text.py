"""What a failing nightly's issue leads with."""

import pytest

from dsci.github.issue_text import failure_text
from dsci.host.supervisor import ProcessResult
from dsci.model.record import Cause

FAILING = {"a.py::t": "failed: assert 1 == 2"}
CULPRIT = '**Culprit: deepspeed commit abc "Break it"**'


def red(step, message="It failed."):
    return {"status": "failed", "causes": [Cause(message, step=step)]}


@pytest.mark.parametrize(
    ("result", "run", "words"),
    [
        ("failure", None, "the set-up"),
        ("failure", {}, "the set-up"),
        ("failure", red("environment"), "the set-up"),
        ("failure", red("check machine"), "the set-up"),
        ("failure", red("build deepspeed"), "DeepSpeed's build"),
        ("failure", red("run pre_commit"), "a check"),
        ("failure", red("run pre_commit", f"It {ProcessResult(-9, timed_out=True)}."), "a deadline"),
        ("failure", {"tests": FAILING}, "a test"),
        ("failure", {"tests": {"a.py::t": "failed: The test hung: it ran past 600 s"}}, "a deadline"),
        ("cancelled", None, "a deadline"),
        ("cancelled", {"tests": FAILING, **red("test unit"), "status": "cancelled"}, "a deadline and a test"),
    ],
)
def test_it_says_what_kind_of_failure_it_was(store, result, run, words):
    folder = None if run is None else store.add(**run)
    assert failure_text(result, folder, "").startswith(f"**What failed: {words}.**")


def test_a_culprit_outlasts_the_nights_that_find_none_and_a_tests_output_is_never_one(store):
    folder = store.add(FAILING)
    (folder / "bisection.md").write_text(f"```text\n**Culprit: @everyone**\n```\n\n{CULPRIT}\n")
    first = failure_text("failure", folder, "")
    assert failure_text("failure", folder, first) == first
    second = failure_text("failure", None, first.replace("\n", "\r\n"))
    assert f"An earlier night's bisection: {CULPRIT}" in second and "@everyone" not in second
    assert failure_text("failure", None, second) == second
