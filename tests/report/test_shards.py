import shutil

import pytest

from dsci.model.record import Counts, Hardware, PhaseResult, Revision, Selected
from dsci.report.markdown import render_markdown
from dsci.report.summary import summarize


def add_shard(
    store,
    shard,
    tests=None,
    commit="abc",
    split="s",
    phase="unit",
    options=(),
    mii="1" * 40,
    origin="/a",
    **fields,
):
    companions = {"mii": Revision("url", mii)} if mii else {}
    fields.setdefault("packages", {"torch": "2.10.0", "triton": "3"})
    fields.setdefault("toolchain", {"python": "3.11.7"})
    return store.add(
        tests or {f"a.py::x[{shard}]": "passed"},
        shard=shard,
        repeat=["dsci", "run", "demo", "--shard", shard, *options],
        revisions={"deepspeed": Revision(origin, commit), **companions},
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
        ([], "shard 2 is missing, of 2."),
        ([{"shard": "1/2"}, {"shard": "2/2"}], "Shard 1/2 is there 2 times."),
        ([{"shard": "2/3"}], "disagree on how many there are: 2 or 3."),
        ([{"shard": "2/2"}, {"shard": "3/2"}], "'3/2' is not a shard."),
        ([{"shard": "2/2", "commit": "def"}], "disagree on the commit: abc or def."),
        ([{"shard": "2/2", "split": "t"}], "disagree on how to split phase unit: s or t."),
        ([{"shard": "2/2", "rehearsal": True}], "disagree on the stack"),
        ([{"shard": "2/2", "mii": "2" * 40}], "the commit of mii: 111111111111 or 222222222222."),
        ([{"shard": "2/2", "mii": ""}], "the commit of mii: 111111111111 or none from git."),
        ([{"shard": "2/2", "packages": {"torch": "2.9"}}], "torch 2.10.0 or 2.9; triton 3 or absent."),
        ([{"shard": "2/2", "toolchain": {"python": "3.12.1"}}], "on Python: 3.11 or 3.12."),
        ([{"shard": "2/2", "ranks": 2}], "on --ranks: 2 or without."),
        ([{"shard": "2/2", "pytest_arguments": ["--runxfail"]}], "pytest arguments: --runxfail or none."),
        ([{"shard": "2/2", "options": ["--torch", "host"]}], "on --torch: host or without."),
        ([{"shard": "2/2", "options": ["--accept-flaky"]}], "on --accept-flaky: with or without."),
        ([{"shard": "2/2", "options": ["--test-timeout", "5"]}], "on --test-timeout: 5 or without."),
        ([{"shard": "2/2", "phase": "sequential"}], "Shard 1/2 did not run phase sequential."),
    ],
)
def test_shards_that_do_not_make_one_run_fail(store, others, message):
    for shard in ({"shard": "1/2"}, *others):
        add_shard(store, **shard)
    summary = summarize(store.home, store.home.runs)
    assert summary.record.status == "failed"
    assert message in summary.first_cause.message


@pytest.mark.parametrize(
    ("shard", "message"), [("1/2", "shard 2 is missing"), ("2/3", "shards 1, 3 are missing")]
)
def test_a_lone_artifact_without_a_folder_of_its_own_is_not_the_whole_run(store, tmp_path, shard, message):
    runs = shutil.copytree(add_shard(store, shard), tmp_path / "runs")
    done = store.run("report", "--check", "--format", "markdown", "--run", runs)
    assert done.returncode == 1
    assert done.stdout.startswith("## FAILED") and message in done.stdout


def test_the_only_shard_of_one_is_the_whole_run(store, tmp_path):
    runs = shutil.copytree(add_shard(store, "1/1"), tmp_path / "runs")
    assert summarize(store.home, runs).record.status == "passed"


def test_a_folder_to_which_no_shard_came_is_not_green(store, tmp_path):
    store.add()
    (tmp_path / "runs").mkdir()
    done = store.run("report", "--check", "--run", tmp_path / "runs")
    assert done.returncode == 1 and "There is no run in" in done.stderr


def test_green_shards_do_not_hide_a_newer_red_run(store):
    for shard in ("1/2", "2/2"):
        add_shard(store, shard)
    red = store.add({"a.py::x": "failed: E"}, toolchain={"python": "3.11.7"})
    assert summarize(store.home, store.home.runs).folder == red


def test_a_red_job_of_a_matrix_is_only_mended_by_a_run_of_its_own_kind(store):
    red = store.add({"a.py::x": "failed: E"}, toolchain={"python": "3.10.1"})
    store.add({"a.py::x": "passed"}, toolchain={"python": "3.11.7"})
    assert summarize(store.home, store.home.runs).folder == red
    green = store.add({"a.py::x": "passed"}, toolchain={"python": "3.10.1"})
    assert summarize(store.home, store.home.runs).folder == green


def test_shards_from_unlike_runners_merge(store):
    for number, processor, ops in ((1, "x86_64", "a,b"), (2, "aarch64", "B,a")):
        add_shard(
            store,
            f"{number}/2",
            origin=f"/runner{number}",
            options=["--source", f"/runner{number}", "--seed", str(number), "--ops", ops],
            pytest_arguments=[
                f"/runner{number}/tests/a.py",
                "--basetemp",
                f"/t{number}",
                f"--randomly-seed={number}",
            ],
            toolchain={"python": f"3.11.{number}"},
            hardware=Hardware(f"Linux-6.{number}-{processor}-with-glibc2.39", cores=number),
            packages={"torch": "2.10.0", f"only-for-{processor}": "1"},
        )
    assert store.report("--check", "--run", store.home.runs).startswith("PASSED")


def test_a_shard_that_stopped_early_disagrees_on_nothing(store):
    add_shard(store, "1/2")
    store.add(shard="2/2", status="failed", packages={"torch": "2.10.0"})
    assert "disagree" not in store.report("--run", store.home.runs)


def test_a_cancelled_shard_is_not_green(store):
    add_shard(store, "1/2")
    add_shard(store, "2/2", status="cancelled")
    assert summarize(store.home, store.home.runs).record.status == "cancelled"


@pytest.mark.parametrize(("counts", "fields"), [((3, 4), {"left_out_is_own_share": True}), ((7, 7), {})])
def test_left_out_tests_count_once_whether_each_shard_counted_its_share_or_the_whole(store, counts, fields):
    for shard, left_out in zip(("1/2", "2/2"), counts, strict=True):
        phase = PhaseResult("unit", "passed", "junit/unit.xml", left_out=left_out, **fields)
        store.add(
            {f"a.py::x[{shard}]": "passed"}, shard=shard, phases=[phase], selected=Selected("abc", "def")
        )
    assert "Left out 7 tests" in render_markdown(summarize(store.home, store.home.runs))


def test_a_phase_whose_tests_were_all_left_out_is_green_though_one_shard_had_none(store, tmp_path):
    for shard, left_out in (("1/2", 1), ("2/2", 0)):
        phases = [
            PhaseResult("unit", "passed", "junit/unit.xml", Counts(passed=1), narrowed=True),
            PhaseResult("sequential", "passed", narrowed=bool(left_out), left_out=left_out),
        ]
        run = store.add({f"a.py::x[{shard}]": "passed"}, shard=shard, phases=phases)
        shutil.copytree(run, tmp_path / "artifacts" / run.name)
    report = store.json("--run", tmp_path / "artifacts")
    assert (report["status"], report["causes"]) == ("passed", [])
