"""Pull requests and the merge queue. The job that has the file's name is the required check."""

import pytest
from support.repositories import commit, git

pytestmark = pytest.mark.actions

GREETING_TEST = "import deepspeed\ndef test_it():\n    assert deepspeed.GREETING == 'hello'\n"
MORE_TESTS = "".join(f"def test_{number}():\n    assert True\n" for number in range(3))


def branch(hub, files):
    git(hub.clone, "checkout", "-q", "-B", "topic", "master")
    return commit(hub.clone, files)


def test_a_bug_is_shown_at_its_line(adopt):
    hub = adopt("unit", {"tests/unit/test_greeting.py": GREETING_TEST})
    branch(hub, {"deepspeed/__init__.py": "GREETING = 'bye'\n"})
    run = hub.pull_request("unit")
    assert run.results == {"check_paths": "success", "unit": "failure"}
    (error,) = run.annotations["unit"]
    assert (
        error.startswith("::error file=tests/unit/test_greeting.py,line=3,") and "'bye' == 'hello'" in error
    )
    assert "nox -s unit -- --seed" in run.summaries["unit"].partition("Repeat the failed tests")[2]
    assert run.keys("Packing for") == {"dsci-history-unit-0"}


def test_documentation_skips_the_check_unless_the_gate_breaks(adopt):
    hub = adopt("unit")
    branch(hub, {"docs/page.md": "Words."})
    run = hub.pull_request("unit")
    assert (
        run.results == {"check_paths": "success"} and "Skip unit: nothing changed outside docs/**" in run.log
    )

    run = hub.pull_request("unit", BROKEN_SET_UP="check_paths")
    assert run.results == {"check_paths": "failure", "unit": "failure"}
    assert "Failure - Main Fail because the gate broke" in run.log


def test_the_queue_needs_every_shard(adopt):
    hub = adopt("split", {"tests/unit/test_more.py": MORE_TESTS})
    branch(hub, {})
    run = hub.merge_queue("split")
    assert run.results == {"split-shard": "success", "split": "success"}
    assert "## PASSED: split" in run.summaries["split"] and "0 failed, 4 passed" in run.summaries["split"]
    assert run.keys("Packing for") == set()

    run = hub.merge_queue("split", BROKEN_SET_UP="split-2")
    assert run.results == {"split-shard": "failure", "split": "failure"}
    assert "shard 2 is missing" in run.summaries["split"] and "PASSED" not in run.summaries["split"]


def test_dco_names_the_commit_that_is_not_signed_off(adopt):
    hub = adopt("dco")
    unsigned = branch(hub, {})
    git(hub.clone, "commit", "--allow-empty", "--signoff", "--message=Signed")
    run = hub.pull_request("dco")
    assert run.results == {"dco": "failure"}
    assert (
        "1 of 2 commits are not signed off" in run.summaries["dco"] and unsigned[:12] in run.summaries["dco"]
    )
