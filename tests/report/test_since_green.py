import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from dsci.model.record import Cause, Device, Hardware, Revision
from dsci.report.history import KEPT_RUNS, Past, remember
from dsci.report.results import load_results
from dsci.report.summary import summarize


def machine(version):
    return {
        "packages": {"torch": f"2.{version}", "numpy": "2.0", f"only-{version}": "1"},
        "revisions": {"deepspeed": Revision("url", commit=str(version) * 40)},
        "toolchain": {"nvcc": f"12.{version}"},
        "hardware": Hardware(
            gpus=[Device("L40S")] * version, driver=f"57{version}", memory_mib=8190 + version
        ),
    }


def test_it_lists_what_changed_and_which_tests_turned(store):
    before = dict.fromkeys(["new", "still", "fixed", "skips", "gone", "same"], "passed") | {
        "wakes": "skipped: r"
    }
    green = store.add(before, published=True, **machine(1))
    store.add(before | {"still": "failed: E", "fixed": "failed: E"}, published=True, **machine(1))
    # A run that never reached its tests must not make anyone forget which were failing.
    store.add(status="failed", published=True)
    now = before | {"new": "failed: E", "still": "failed: E", "skips": "skipped: r", "wakes": "passed"}
    del now["gone"]
    store.add(now, published=True, **machine(2))

    report = store.json()
    since = report["since_green"]
    assert since["id"] == green.name
    assert [tuple(change.values()) for change in since["changes"]] == [
        ("source", "deepspeed", "1" * 12, "2" * 12),
        ("toolchain", "nvcc", "12.1", "12.2"),
        ("hardware", "GPUs", "1 x L40S", "2 x L40S"),
        ("hardware", "driver", "571", "572"),
        ("package", "torch", "2.1", "2.2"),
        ("package", "only-1", "1", ""),
        ("package", "only-2", "", "1"),
    ]
    turned = [
        since[key] for key in ("new_failures", "still_failing", "now_skipped", "no_longer_skipped", "gone")
    ]
    assert (turned, report["fixed"]) == ([["new"], ["still"], ["skips"], ["wakes"], ["gone"]], ["fixed"])
    assert [run["status"] for run in report["history"]] == ["passed", "failed", "failed", "failed"]
    assert "package torch 2.1 2.2" in " ".join(store.report().split())


def test_a_run_that_stopped_early_has_not_lost_its_packages_and_tests(store):
    store.add({"a": "passed"}, published=True, **machine(1))
    since = summarize(store.home, store.add(status="failed", causes=[Cause("No network.")])).since_green
    assert (since.changes, since.gone) == ([], [])


def test_a_failed_build_has_lost_a_dependency_but_not_the_package_it_was_building(store):
    source = {"deepspeed": Revision("url")}
    store.add(published=True, revisions=source, packages={"deepspeed": "1", "ninja": "1", "torch": "2"})
    failed = store.add(status="failed", revisions=source, packages={"torch": "2"})
    assert [change.name for change in summarize(store.home, failed).since_green.changes] == ["ninja"]


@pytest.mark.parametrize(
    "kind",
    [{"partial": True}, {"rehearsal": True}, {"shard": "1/2"}, {"stack": "original"}, {"job": "other"}],
)
def test_like_is_compared_with_like(store, kind):
    full = store.add(published=True)
    special = store.add(published=True, **kind)
    assert summarize(store.home, store.add()).since_green.id == full.name
    assert summarize(store.home, store.add(**kind)).since_green.id == special.name


def test_a_partial_run_is_compared_with_a_newer_full_one(store):
    store.add({"a": "passed"}, partial=True, published=True)
    full = store.add({"a": "passed", "b": "passed"}, published=True)
    since = summarize(store.home, store.add({"a": "failed: E"}, partial=True)).since_green
    assert (since.id, since.new_failures, since.gone) == (full.name, ["a"], [])


def test_a_fresh_runner_needs_only_the_history_and_its_run_carries_the_comparison(
    store, other_store, tmp_path
):
    green = store.add({"a": "passed"}, published=True)
    shutil.copytree(store.home.root / "history/demo", other_store.home.root / "history/demo")
    shutil.copytree(other_store.add({"a": "failed: E"}, published=True), tmp_path / "download")
    shutil.rmtree(store.home.root)
    since = store.json("--run", tmp_path / "download")["since_green"]
    assert (since["id"], since["new_failures"]) == (green.name, ["a"])


def test_later_runs_do_not_change_an_old_report(store):
    first, unpublished, second = store.add(published=True), store.add(), store.add(published=True)
    store.add(published=True)
    assert summarize(store.home, first).since_green is None
    assert summarize(store.home, unpublished).since_green is None
    assert summarize(store.home, second).since_green.id == first.name


def test_a_green_record_with_damaged_results_is_no_baseline(store):
    store.add(junit=b"<testsuite>", published=True)
    assert summarize(store.home, store.add()).since_green is None


def test_a_damaged_history_starts_again(store):
    store.add(published=True)
    (file,) = (store.home.root / "history/demo").iterdir()
    file.write_bytes(file.read_bytes()[:30])
    green = store.add(published=True)
    assert summarize(store.home, store.add()).since_green.id == green.name


def test_the_history_is_bounded_and_loses_no_run_that_ends_at_the_same_time(store):
    folders = [store.add() for _ in range(KEPT_RUNS + 5)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda folder: remember(store.home, load_results(folder), Past()), folders[::-1]))
    summary = summarize(store.home, store.add())
    assert [run.id for run in summary.history[:-1]] == [folder.name for folder in folders[5:]]
    assert summary.since_green.id == folders[-1].name
