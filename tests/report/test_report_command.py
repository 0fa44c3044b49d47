import json
import shutil

import pytest

from dsci.model.record import Cause, Compilation, Counts, OpResult, PhaseResult, Revision, StepResult
from dsci.report.markdown import render_markdown
from dsci.report.summary import summarize
from dsci.store.home import in_use


def test_before_any_run_it_says_how_to_start_one(store):
    assert "no runs yet" in (text := store.report()) and "nox -s JOB" in text
    assert store.json()["status"] is None
    assert store.run("report", "--check").returncode == 1
    assert not store.home.root.exists()


def test_json_has_the_verdict_steps_tests_and_the_rest_of_the_record(store):
    tests = {"a.py::x": "passed", "a.py::y": "failed: E", "a.py::z": "skipped: r", "a.py::w": "flaky: once"}
    store.add(tests, steps=[StepResult("install", "passed", seconds=2.5)], packages={"torch": "2.10.0"})
    report = store.json()
    assert (report["job"], report["status"]) == ("demo", "failed")
    assert report["tests"] == {"passed": 2, "failed": 1, "skipped": 1, "flaky": 1}
    assert [(s["name"], s["status"], s["seconds"]) for s in report["steps"]] == [("install", "passed", 2.5)]
    assert report["packages"] == {"torch": "2.10.0"}
    assert report["flaky"] == [{"id": "a.py::w", "message": "once"}]


@pytest.mark.parametrize(("status", "code"), [("passed", 0), ("failed", 1), ("cancelled", 1)])
def test_only_check_turns_the_verdict_into_an_exit_status(store, status, code):
    store.add(status=status)
    assert store.report().startswith(f"{status.upper()}: demo")
    assert store.run("report", "--check").returncode == code


def test_it_leads_with_the_verdict_the_first_cause_and_the_command(store):
    error = Cause(
        "Python.h: No such file", "Install Python's headers.", file="csrc/a.cpp", line=3, step="ops"
    )
    store.add(status="failed", causes=[error, Cause("fused_adam is missing")], seconds=75)
    text = store.report()
    assert text.startswith("FAILED: demo in 1 min 15 s\n")
    expected = [
        "Python.h",
        "csrc/a.cpp:3",
        "Install Python's",
        "nox -s demo -- --source 0.20.3",
        "fused_adam",
    ]
    assert sorted(expected, key=text.index) == expected


def test_without_a_recorded_cause_the_biggest_group_of_failures_leads(store):
    store.add(
        {"a.py::x": "failed: KeyError: 'rare'", **{f"b.py::y[{n}]": "failed: OSError: often" for n in "12"}}
    )
    cause = store.json()["first_cause"]
    assert (cause["message"], cause["file"], cause["line"]) == ("OSError: often", "tests/b.py", 7)


def test_a_failed_step_with_no_cause_shows_the_end_of_its_log(store):
    folder = store.add(status="failed", steps=[StepResult("install", "failed", log="install.log")])
    with (folder / "install.log").open("wb") as log:
        log.write(b"the start\n")
        # A hole: reading all of this log would take minutes.
        log.seek(200 << 30)
        log.write(b"\n\xff\x1b[31mno space left\x1b[0m\n")
    text = store.report()
    assert "The step install failed." in text and "no space left\n" in text
    assert "the start" not in text and len(text) < 2000


def test_it_tells_ops_cache_hits_skips_pins_and_rehearsals(store):
    tests = {"a.py::x": "skipped: known failure: no MoE", "a.py::y": "skipped: too few", "a.py::z": "passed"}
    store.add(
        tests,
        phases=[PhaseResult("unit", "passed", "junit/unit.xml", skipped_for_devices=1)],
        rehearsal=True,
        notes=["Ignored PYTHONPATH."],
        cautions=["Nothing is built for 6.1."],
        revisions={"mii": Revision("url", commit="b" * 40, pinned="a" * 40)},
        ops=[
            OpResult("fused_adam", architectures=["8.0"], dropped=["7.0"]),
            OpResult("aio", problems=["absent"]),
        ],
        compilations=[Compilation("x", f"{n}.cu", "cached" if n else "compiled") for n in range(4)],
    )
    for format in ("text", "markdown", "html"):
        report = " ".join(store.report("--format", format).replace("&gt;", ">").replace("\\", "").split())
        for fact in (
            "demo (rehearsal)",
            "Ignored PYTHONPATH.",
            "Nothing is built for 6.1.",
            "mii left its pin: aaaaaaaaaaaa -> bbbbbbbbbbbb",
            "1 of 2 verified",
            "7.0",
            "3 of 4 compilations came from the cache (75%)",
            "1 test needed more devices",
            "1 passed, 1 skipped, 1 excused",
            "Excused: 1 known failure",
            "too few",
        ):
            assert fact in report, format
    assert json.loads(store.report("--format", "json"))["excused"] == 1


@pytest.mark.parametrize("damage", ["cut", "missing", "empty", "other"])
def test_damaged_test_results_are_never_green(store, damage):
    phase = PhaseResult("unit", "passed", "junit/unit.xml", Counts(passed=2))
    junit = store.add({"a.py::x": "passed", "a.py::y": "passed"}, phases=[phase]) / "junit/unit.xml"
    if damage == "missing":
        junit.unlink()
    else:
        junit.write_bytes({"cut": junit.read_bytes()[:-40], "empty": b"", "other": b"<html/>"}[damage])
    report = store.json()
    assert report["status"] == "failed"
    assert "phase unit are incomplete: unit.xml" in report["first_cause"]["message"]


def test_a_cancelled_phase_without_results_stays_cancelled(store):
    folder = store.add(status="cancelled", phases=[PhaseResult("unit", "cancelled", "junit/unit.xml")])
    record = summarize(store.home, folder).record
    assert record.status == "cancelled" and "incomplete" in record.notes[0]


def test_failures_in_the_results_outweigh_a_green_record(store):
    folder = store.add({"a.py::x": "failed: OSError"}, status="passed")
    assert render_markdown(summarize(store.home, folder)).startswith("## FAILED")


def test_a_run_is_running_only_while_it_is_live(store):
    folder = store.add(status="running", steps=[StepResult("install")])
    with in_use(folder):
        assert store.json()["status"] == "running"
    assert store.json()["status"] == "cancelled"


def test_every_way_to_name_a_run(store, tmp_path):
    older, wanted, latest = store.add(job="nv_demo"), store.add(job="nv_demo"), store.add(job="other")
    for run in (older, wanted):
        shutil.copytree(run, tmp_path / "download/artifact/runs" / run.name)
    for name in (wanted.name, wanted.name[:13], "nv-demo", wanted, wanted / "record.json", "download"):
        assert store.json("--run", name)["id"] == wanted.name
    assert store.json()["id"] == latest.name
    assert not list((tmp_path / "download").rglob(".locks"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--run", "2026"], "2 runs start with '2026'"),
        (["--run", "nothing"], "There is no run 'nothing'"),
        (["--run", "empty"], "There is no run in empty"),
        (["--run", "run.zip"], "Unpack an archive first"),
        (["--run", "hôme dir"], "holds runs of 2 jobs"),
        (["--format", "pdf"], "text, markdown, html, json"),
    ],
)
def test_bad_input_gets_a_plain_error(store, tmp_path, arguments, message):
    store.add(job="one")
    store.add(job="two")
    (tmp_path / "empty").mkdir()
    (tmp_path / "run.zip").touch()
    finished = store.run("report", *arguments)
    assert (finished.returncode, finished.stdout) == (1, "")
    assert message in finished.stderr


def test_other_runs_are_never_opened(store):
    broken = store.add(published=True)
    (broken / "record.json").write_text("{")
    store.add()
    assert store.json()["since_green"]["id"] == broken.name
    assert "Cannot read the run" in store.run("report", "--run", broken).stderr


def test_a_terminal_without_unicode_still_gets_a_report(store):
    store.add({"a.py::x": "failed: ValueError: 模型"})
    assert "ValueError: ??" in store.run("report", PYTHONIOENCODING="ascii").stdout
    report = store.run("report", "--format", "json", PYTHONIOENCODING="ascii").stdout
    assert json.loads(report)["first_cause"]["message"] == "ValueError: 模型"
