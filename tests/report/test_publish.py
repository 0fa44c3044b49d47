import pytest

from dsci.model.record import Cause, PhaseResult
from dsci.report.markdown import MOST_BYTES
from dsci.report.publish import STEP_SUMMARY_BYTES


@pytest.fixture
def step_summary(store, tmp_path, monkeypatch):
    file = tmp_path / "summary.md"
    file.write_text("earlier\n")
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(file))
    return file


def commands(capsys):
    return [line for line in capsys.readouterr().out.splitlines() if line.lstrip().startswith("::")]


def test_it_prints_the_verdict_and_writes_the_page(store, capsys):
    folder = store.add({"a.py::x": "failed: OSError: full"}, notes=["Ignored PYTHONPATH."], published=True)
    printed = capsys.readouterr().out
    for part in (
        "FAILED: demo",
        "OSError: full",
        "--phase unit -- a.py::x",
        "Ignored PYTHONPATH.",
        str(folder),
    ):
        assert part in printed
    assert "::error" not in printed
    assert "OSError: full" in (folder / "report.html").read_text()


def test_a_cancelled_run_gets_a_summary_but_no_page(store, step_summary):
    folder = store.add(status="cancelled", published=True)
    assert step_summary.read_text().startswith("earlier\n\n## CANCELLED: demo")
    assert not (folder / "report.html").exists()


def test_annotations_have_file_and_line_and_are_escaped(store, step_summary, capsys):
    cause = Cause("100% wrong\n::stop-commands::x", "Fix it.", file="csrc/a,b:c.cu", line=12, step="ops")
    store.add({"a.py::x": "failed: OSError"}, causes=[cause], published=True)
    assert commands(capsys) == [
        "::error file=csrc/a%2Cb%3Ac.cu,line=12,title=demo%3A ops::"
        "100%25 wrong%0A::stop-commands::x%0AFix it.",
        "::error file=tests/a.py,line=7,title=demo%3A 1 test failed::OSError%0Aa.py::x",
    ]


def test_a_companions_failure_is_not_pinned_on_a_deepspeed_file(store, step_summary, capsys):
    phase = PhaseResult("mii", "failed", "junit/unit.xml", project="mii")
    store.add({"a.py::x": "failed: OSError"}, phases=[phase], published=True)
    assert commands(capsys) == ["::error title=demo%3A 1 test failed::OSError%0Aa.py::x"]


def test_a_flood_of_causes_stays_within_githubs_limits(store, step_summary, capsys):
    tests = {f"a.py::x[{n}]": f"failed: KeyError: 'k{n}'" + ("\n" + "模" * 400) * 30 for n in range(100)}
    store.add(tests, published=True)
    assert len(commands(capsys)) == 10
    assert step_summary.stat().st_size <= MOST_BYTES + len("earlier\n\n")
    assert "Repeat the failed tests" in (markdown := step_summary.read_text()) and "did not fit" in markdown


def test_a_full_step_summary_is_left_alone_and_the_rest_is_still_written(store, step_summary, capsys):
    step_summary.write_bytes(b"x" * (STEP_SUMMARY_BYTES - 10))
    folder = store.add(published=True)
    assert step_summary.stat().st_size == STEP_SUMMARY_BYTES - 10
    assert "Could not write the step summary" in capsys.readouterr().err
    assert (folder / "report.html").exists()
