import gzip
import json
import random
import shutil

import pytest
from support.repositories import write

from dsci.model.record import Cause, Identity, Revision
from dsci.report.history import past_of, remember
from dsci.report.publish import publish
from dsci.report.results import load_results
from dsci.report.summary import summarize

ALL = {f"a.py::t{n}": "passed" for n in range(4)}
ONE = {"a.py::t0": "passed"}
LOST = ["a.py::t1", "a.py::t2", "a.py::t3"]
SKIPPING = ONE | dict.fromkeys(LOST, "skipped: no library")


def finish(store, tests, **fields):
    """As at a job's end, without the time that a page takes."""
    folder = store.add(tests, **fields)
    results = load_results(folder)
    remember(store.home, results, past_of(store.home, folder, results.record))
    return folder


def lost(store, folder):
    loss = summarize(store.home, folder).loss
    return loss.tests if loss and not loss.accepted else []


def lost_in(store, tests, **fields):
    return lost(store, finish(store, tests, **fields))


def sharded(store, tests, chance, **fields):
    """Three shards, with the tests dealt out anew. Gives the folder that holds them."""
    names = chance.sample(sorted(tests), len(tests))
    source = {"deepspeed": Revision("url", content=str(sorted(tests)))}
    folder = store.home.root.parent / f"artifacts-{store.clock:%j%H}"
    for index in range(3):
        share = {name: tests[name] for name in names[index::3]}
        run = finish(store, share, shard=f"{index + 1}/3", revisions=source, **fields)
        assert all(share[name] != "passed" for name in lost(store, run))
        shutil.copytree(run, folder / run.name)
    return folder


def test_every_format_leads_with_the_loss(store):
    finish(store, ALL)
    first = finish(store, ONE | {"a.py::t1": "skipped: no library"})
    finish(store, ONE | {"a.py::t1": "skipped: no library"})
    for format in ("text", "markdown", "html"):
        report = store.report("--check", "--format", format)
        parts = ["Lost 3 tests that passed before: 1 skipped, 2 not run.", "no library", "Tests: 0 failed"]
        assert sorted(parts, key=report.index) == parts
    assert store.json()["loss"] == {
        "skipped": LOST[:1],
        "gone": LOST[1:],
        "since": first.name,
        "accepted": False,
    }


@pytest.mark.parametrize("fewer", [ONE, SKIPPING])
def test_it_lasts_until_the_tests_are_back_or_it_is_accepted(store, fewer):
    finish(store, ALL)
    assert lost_in(store, fewer) == lost_in(store, fewer) == LOST
    assert lost_in(store, None, status="failed", causes=[Cause("No network.")]) == LOST
    assert lost_in(store, fewer | {"a.py::t1": "failed: E"}) == LOST[1:]
    assert lost_in(store, fewer) == LOST
    assert lost_in(store, ALL) == []
    assert lost_in(store, fewer, accepts_loss=True) == lost_in(store, fewer) == []
    finish(store, ALL)
    assert lost_in(store, fewer) == LOST


def test_a_run_that_stopped_early_loses_nothing_and_a_red_one_still_sets_the_bar(store):
    finish(store, ALL | {"b.py::x": "failed: E"})
    assert lost_in(store, {"a.py::t0": "failed: E"}) == []
    assert lost_in(store, ONE) == LOST


def test_a_file_that_skips_itself_loses_its_tests(store):
    finish(store, ALL | {"b.py::x": "passed"})
    finish(store, {"a.py": "skipped: no triton", "b.py::x": "passed"})
    assert "4 skipped" in (report := store.report()) and "Most common reason: no triton" in report


def test_a_rename_is_no_loss_and_a_later_new_test_hides_none(store):
    finish(store, ALL)
    renamed = ONE | dict.fromkeys(["a.py::new", "b.py::t2", "c.py::other"], "passed")
    assert lost_in(store, renamed) == lost_in(store, renamed | {"a.py::later": "passed"}) == ["a.py::t3"]


@pytest.mark.parametrize(
    "kind", [{"partial": True}, {"shard": "1/2"}, {"ranks": 2}, {"partial": True, "install_only": True}]
)
def test_other_kinds_of_run_neither_raise_nor_erase_a_loss(store, kind):
    finish(store, ALL)
    assert lost_in(store, ONE, **kind) == []
    finish(store, SKIPPING)
    finish(store, SKIPPING, accepts_loss=True, **kind)
    assert lost_in(store, SKIPPING, **kind) == []
    assert lost_in(store, SKIPPING) == LOST


def test_tests_that_only_pass_with_ranks_are_not_missed_without(store):
    finish(store, ALL, ranks=2)
    assert lost_in(store, SKIPPING) == lost_in(store, SKIPPING, partial=True) == []
    assert lost_in(store, SKIPPING, ranks=2) == LOST


def test_a_partial_run_answers_for_its_own_choice(store):
    def phase(name):
        return {"partial": True, "repeat": ["dsci", "run", "demo", "--phase", name]}

    finish(store, ALL, **phase("one"))
    assert lost_in(store, ONE, **phase("two")) == []
    assert lost_in(store, ONE, **phase("one"), revisions={"deepspeed": Revision("", hidden_paths=1)}) == []
    assert lost_in(store, ONE, **phase("one")) == LOST
    finish(store, ALL)
    assert lost_in(store, SKIPPING, **phase("three")) == LOST
    finish(store, ONE, accepts_loss=True)
    assert lost_in(store, ONE, **phase("one")) == lost_in(store, SKIPPING, **phase("three")) == []


@pytest.mark.parametrize("seed", range(3))
def test_merged_shards_say_what_whole_runs_would(store, other_store, seed):
    chance = random.Random(seed)
    tests = {f"f{n}.py::t{n}": "passed" for n in range(12)}
    sizes = []
    for turn, edit in enumerate(["", "", "rename", "", "skip", "", "delete", "add", "accept", "", "delete"]):
        test = chance.choice([name for name in tests if tests[name] == "passed"])
        if edit in ("rename", "delete"):
            del tests[test]
        if edit in ("rename", "add"):
            tests[f"{test}_{turn}"] = "passed"
        if edit == "skip":
            tests[test] = "skipped: r"
        whole = lost_in(other_store, tests, accepts_loss=edit == "accept")
        assert lost(store, sharded(store, tests, chance, accepts_loss=edit == "accept")) == whole
        sizes.append(len(whole))
    assert sizes == [0, 0, 0, 0, 1, 1, 2, 2, 0, 0, 1]


def test_the_check_of_merged_shards_warns_on_github(store):
    chance = random.Random(0)
    sharded(store, ALL, chance)
    done = store.run("report", "--check", "--run", sharded(store, ONE, chance), GITHUB_ACTIONS="true")
    assert done.returncode == 0 and done.stderr.startswith("::warning title=demo%3A lost tests::Lost 3 tests")


def test_a_history_with_only_a_green_run_is_the_yardstick(store):
    green = {"id": "20260101-000000-000000-demo-abcd", "passed": sorted(ALL), "skipped": []}
    file = store.home.history / "demo/current.json.gz"
    file.parent.mkdir(parents=True)
    file.write_bytes(gzip.compress(json.dumps({"runs": [], "green": green, "failing": []}).encode()))
    assert lost_in(store, SKIPPING) == lost_in(store, SKIPPING) == LOST


SOURCE = """
def t0(): ...
class B:
    def t1(self): ...
class C:
    def t1(self): pass
class Heir(B): ...
@parametrize(1, 2)
def t2(n): ...
"""
IN_SOURCE = ["a.py::t0", "a.py::C::t1", "a.py::Heir::t1", "a.py::t2[1]", "a.py::t2[2]", "b.py::t"]


@pytest.mark.parametrize(
    ("edit", "absent", "is_lost"),
    [
        (("def t0(): ...", ""), ["a.py::t0"], False),
        (("class C:", "if False:"), ["a.py::C::t1"], False),
        (("def t1(self): pass", "pass"), ["a.py::C::t1"], False),
        (("def t0(): ...", '"""\ndef t0(): ...\n"""'), ["a.py::t0"], False),
        (("Heir(B)", "Heir"), ["a.py::Heir::t1"], False),
        (("class B:", "class B:\n    __test__ = False"), ["a.py::Heir::t1"], True),
        (("(1, 2)", "(1)"), ["a.py::t2[2]"], False),
        (None, ["b.py::t"], False),
        (("", ""), ["a.py::t0", "a.py::t2[2]", "b.py::t"], True),
        (("class C:", "class C:\n    __test__ = False"), ["a.py::C::t1"], True),
    ],
)
@pytest.mark.parametrize("shards", [[""], ["1/2", "2/2"]])
def test_only_a_test_that_a_commit_deletes_is_no_loss(store, tmp_path, edit, absent, is_lost, shards):
    tree, source = tmp_path / "tree", {"deepspeed": Revision("url", copy=str(tmp_path / "tree"))}

    def night(tests):
        folder = tmp_path / f"artifacts-{store.clock:%j%H}"
        for index, shard in enumerate(shards):
            share = dict.fromkeys([test for test in tests if ("t2" in test) == index or not shard], "passed")
            run = store.add(share, shard=shard, revisions=source)
            publish(store.home, run, show=lambda _: None, with_page=False)
            shutil.copytree(run, folder / run.name)
        return lost(store, folder)

    write(tree, {"tests/a.py": SOURCE, "tests/b.py": "def t(): ..."})
    night(IN_SOURCE)
    (tree / "tests/a.py").write_text(SOURCE.replace(*edit)) if edit else (tree / "tests/b.py").unlink()
    rest = [test for test in IN_SOURCE if test not in absent]
    assert night(rest) == night(rest) == (absent if is_lost else [])


def test_on_github_a_manual_run_accepts_for_the_schedule_too(store, monkeypatch):
    finish(store, ALL, ranks=4)
    assert lost_in(store, SKIPPING, ranks=4) == LOST
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    store.add(SKIPPING, accepts_loss=True, published=True)
    assert lost_in(store, SKIPPING, ranks=4) == []


def test_a_pull_request_expects_what_both_runs_of_the_nightly_passed(store):
    def kind(ranks=0, unpinned=()):
        return {"ranks": ranks, "identity": Identity("demo", "current", ranks=ranks, unpinned=unpinned)}

    distributed, needs_head = "b.py::distributed", "b.py::needs_head"
    finish(
        store, ALL | {distributed: "skipped: ranks", needs_head: "passed"}, **kind(unpinned=("transformers",))
    )
    finish(store, ALL | {distributed: "passed", needs_head: "skipped: old"}, **kind(ranks=4))
    tests = SKIPPING | {distributed: "skipped: ranks", needs_head: "skipped: old"}
    assert lost_in(store, tests, **kind()) == lost_in(store, tests, **kind()) == LOST
