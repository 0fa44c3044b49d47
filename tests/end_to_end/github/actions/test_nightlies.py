"""Scheduled and manual runs, each on a new runner that has only what the caches bring."""

import re
import shutil

import pytest
from support.hub import ORIGIN
from support.repositories import commit, git
from support.rig import FIXTURES

pytestmark = pytest.mark.actions

TESTS = "import pytest\ndef test_deleted(): ...\ndef test_later_skipped(): ...\n"
# GitHub sends the same signal to a step that is out of time.
CHECK = """
    import os, pathlib, signal, time
    with open(pathlib.Path(os.environ["HUB"], "checks"), "a") as checks:
        checks.write("x")
        if checks.tell() == int(os.environ.get("STOP_AT_CHECK", 0)):
            os.kill(os.getppid(), signal.SIGINT)
            time.sleep(60)
    exec(open("deepspeed/value.py").read())
"""
NEEDS_NEW_ALPHA = {"check.py": "from importlib.metadata import version\nassert version('alpha') == '2.0'"}
FINE, BROKEN = (
    {"deepspeed/value.py": ""},
    {"deepspeed/value.py": "raise SystemExit('Error: the planted fault')"},
)


def outcomes(record):
    return {compilation["outcome"] for compilation in record["compilations"]}


def test_a_green_nightly_serves_the_runs_after_it(adopt):
    hub = adopt("unit", {"tests/unit/test_more.py": TESTS})
    night = hub.schedule("unit")
    assert night.results == dict.fromkeys(("check_paths", "unit", "map", "update"), "success")
    saved = night.keys("Packing for")
    assert {key.split("-")[1] for key in saved} == {"history", "ccache", "map", "downloads"}
    assert "--ranks 4 --record-use" in night.summaries["unit"]
    published = git(hub.repository, "for-each-ref", "--format=%(refname)", "refs/dsci")
    assert re.fullmatch(rf"refs/dsci/maps/unit/\S+-{git(hub.clone, 'rev-parse', 'HEAD')}", published)
    assert hub.api["issues"] == []

    commit(
        hub.clone, {"tests/unit/test_more.py": "import pytest\ndef test_later_skipped(): pytest.skip('why')"}
    )
    manual = hub.dispatch("unit", accept_loss="true")
    assert manual.results == {"check_paths": "success", "unit": "success"}
    assert outcomes(manual.record("run-unit-0")) == {"cached"}
    assert "Accepted the loss of 1 test that passed before: 1 skipped." in manual.summaries["unit"]
    (downloads,) = (key for key in saved if "downloads" in key)
    assert downloads in manual.keys("restored from") - manual.keys("Packing for")


def test_a_red_nightly_has_its_issue_until_a_green_one(adopt, run):
    hub = adopt("script", {"check.py": CHECK, **FINE})
    hub.schedule("script")
    commits = [commit(hub.clone, BROKEN if number == 2 else {}) for number in range(8)]

    # After the two nights' own checks, both ends and one commit between them.
    night = hub.schedule("script", STOP_AT_CHECK=6)
    assert night.results == {"script": "failure", "update": "success"}
    (issue,) = hub.api["issues"]
    assert "**What failed: a check.**" in issue["body"] and "the planted fault" in issue["body"]
    left = re.search(
        r"between deepspeed \w+ \(good\) and deepspeed \w+ \(bad\), which leaves (\d)", issue["body"]
    )
    assert 1 < int(left[1]) < len(commits)

    commit(hub.clone)
    hub.schedule("script")
    (issue,) = hub.api["issues"]
    culprit = f"**Culprit: deepspeed commit {commits[2]}"
    assert culprit in issue["body"] and "3 of the trials ran at an earlier start" in issue["body"]
    repeat = re.search(r"Repeat the failure:\s+```sh\n(.*)", issue["body"])[1]
    assert f"--source {ORIGIN}@{commits[2]}" in repeat and str(hub.folder) not in repeat
    elsewhere = {"GIT_CONFIG_GLOBAL": hub.folder / ".gitconfig", "HUB": hub.folder}
    elsewhere["UV_DEFAULT_INDEX"] = hub.folder.as_uri()
    packages = ("--wheelhouse", hub.runners.packages)
    assert "the planted fault" in run(*repeat.split(), *packages, cwd=hub.clone, status=1, **elsewhere)

    hub.schedule("script", BROKEN_SET_UP="script")
    (issue,) = hub.api["issues"]
    assert "**What failed: the set-up.**" in issue["body"] and culprit in issue["body"]

    commit(hub.clone, FINE)
    hub.schedule("script")
    (issue,) = hub.api["issues"]
    assert issue["state"] == "closed" and "passed" in issue["comments"][0]


def test_a_new_release_is_tried_by_hand_and_then_by_the_relock(adopt):
    hub = adopt("script", NEEDS_NEW_ALPHA, ["--relock"])
    manual = hub.dispatch("script", alpha="new")
    assert manual.results == {"script": "success"}
    assert "nox -s script -- --with alpha==2.0" in manual.summaries["script"]
    saved = manual.keys("Packing for")

    run = hub.schedule("dsci-relock")
    assert run.results == dict.fromkeys(("lock", "try", "propose"), "success")
    assert run.keys("restored from") == saved != set() and run.keys("Packing for") == set()
    assert run.record("run-script")["packages"] == {"alpha": "2.0"}
    sent = hub.api["sent"]
    assert [entry["path"] for entry in sent["POST git/trees"]["tree"]] == [
        ".dsci/requirements/stacks/alpha.txt"
    ]
    for words in ("The CPU jobs pass", "`alpha 1.0 -> 2.0`", "Approve workflows to run"):
        assert words in sent["POST pulls"]["body"]


def test_the_workflows_of_the_last_release_work_with_this_package(adopt):
    hub = adopt("script", NEEDS_NEW_ALPHA)
    shutil.copytree(FIXTURES / "released/github", hub.clone / ".github", dirs_exist_ok=True)
    commit(hub.clone)
    assert hub.dispatch("script", alpha="new").results == {"script": "success"}
    assert hub.schedule("script").results == {"script": "failure", "update": "success"}
    assert "**Culprit: alpha 1.0**" in hub.api["issues"][0]["body"]
