import shutil

import pytest

from dsci.model.record import PhaseResult, Revision
from dsci.report.summary import summarize


def add_shard(store, shard, tests=None, commit="abc", split="s", phase="unit", **fields):
    return store.add(
        tests or {f"a.py::x[{shard}]": "passed"},
        shard=shard,
        repeat=["dsci", "run", "demo", "--shard", shard],
        revisions={"deepspeed": Revision("url", commit)},
        phases=[PhaseResult(phase, "passed", "junit/unit.xml", split=split)],
        **fields,
    )


def test_shards_merge_into_one_report_with_its_comparison(store, tmp_path):
    for number in (1, 2):
        add_shard(store, f"{number}/2", {f"a.py::t{number}": "passed"}, published=True)
    # The tests have changed shards since.
    for number in (1, 2):
        tests = {f"a.py::t{3 - number}": f"failed: OSError: port {number}", f"b.py::t{number}": "passed"}
        run = add_shard(store, f"{number}/2", tests, published=True)
        shutil.copytree(run, tmp_path / f"artifacts/shard-{number}" / run.name)
    report = store.json("--run", tmp_path / "artifacts")
    assert (report["status"], report["tests"]["passed"], report["tests"]["failed"]) == ("failed", 2, 2)
    assert [group["tests"] for group in report["failures"]] == [["a.py::t2", "a.py::t1"]]
    assert report["commands"]["repeat"] == "dsci run demo"
    assert (report["since_green"]["new_failures"], report["since_green"]["gone"]) == (
        ["a.py::t2", "a.py::t1"],
        [],
    )


def test_a_complete_set_passes_and_one_shard_can_be_read_alone(store):
    first = add_shard(store, "1/2")
    assert store.report("--check", "--run", first).startswith("PASSED: demo (shard 1/2)")
    assert store.run("report", "--check", "--run", store.home.runs).returncode == 1
    add_shard(store, "2/2")
    assert store.report("--check", "--run", store.home.runs).startswith("PASSED: demo in")


@pytest.mark.parametrize(
    ("others", "message"),
    [
        ([], "Missing shards: 2/2."),
        ([{"shard": "1/2"}, {"shard": "2/2"}], "Shard 1/2 is there 2 times."),
        ([{"shard": "2/3"}], "disagree on how many there are: 2 or 3."),
        ([{"shard": "2/2"}, {"shard": "3/2"}], "'3/2' is not a shard."),
        ([{"shard": "2/2", "commit": "def"}], "disagree on the commit: abc or def."),
        ([{"shard": "2/2", "split": "t"}], "disagree on how to split phase unit: s or t."),
        ([{"shard": "2/2", "rehearsal": True}], "disagree on the stack"),
        ([{"shard": "2/2", "phase": "sequential"}], "Shard 1/2 did not run phase sequential."),
    ],
)
def test_shards_that_do_not_make_one_run_fail(store, others, message):
    for shard in ({"shard": "1/2"}, *others):
        add_shard(store, **shard)
    summary = summarize(store.home, store.home.runs)
    assert summary.record.status == "failed"
    assert message in summary.first_cause.message


def test_a_cancelled_shard_is_not_green(store):
    add_shard(store, "1/2")
    add_shard(store, "2/2", status="cancelled")
    assert summarize(store.home, store.home.runs).record.status == "cancelled"
