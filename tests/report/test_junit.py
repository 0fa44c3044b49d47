import random
import shlex

import pytest

from dsci.model.errors import Failure
from dsci.report.junit import read_cases
from dsci.report.summary import summarize

PROJECT = {
    "unit/test_mixed.py": """
import pytest

@pytest.fixture
def device():
    raise RuntimeError("no device 3")

def test_good(): pass

def test_setup(device): pass

class TestOuter:
    class TestInner:
        @pytest.mark.parametrize("size", ["1.5", "a b"])
        def test_size(self, size):
            raise RuntimeError(f"no device {len(size) * 2}")

def test_first_assert():
    assert False

def test_second_assert():
    assert False

@pytest.mark.skip(reason="not today")
def test_skipped(): pass
""",
    "unit/test_broken.py": "import absent_module",
    "unit/test_optional.py": "import pytest\npytest.skip('no triton', allow_module_level=True)",
}
KEEP_GOING = "--continue-on-collection-errors"


def test_real_pytest_output_reads_as_causes_and_its_failed_tests_run_again(store, real_pytest):
    store.add(junit=real_pytest(PROJECT, KEEP_GOING), status="failed")
    report = store.json()
    assert report["tests"] == {"passed": 1, "failed": 6, "skipped": 2, "flaky": 0}
    assert [(group["message"], len(group["tests"])) for group in report["failures"]] == [
        ("RuntimeError: no device 3", 3),
        ("ModuleNotFoundError: No module named 'absent_module'", 1),
        ("assert False", 1),
        ("assert False", 1),
    ]
    assert {skip["reason"] for skip in report["skips"]} == {"not today", "no triton"}

    command = shlex.split(report["commands"]["repeat_failed"])
    assert command[:9] == ["nox", "-s", "demo", "--", "--source", "0.20.3", "--phase", "unit", "--"]
    store.add(junit=real_pytest(PROJECT, KEEP_GOING, *command[9:]), status="failed")
    assert store.json()["tests"] == {"passed": 0, "failed": 6, "skipped": 0, "flaky": 0}


def test_a_failure_points_at_its_line_in_the_test_file(store, real_pytest):
    files = {
        "helper.py": "def explode():\n    raise OSError('deep')\n",
        "test_a.py": "import helper\n\ndef test_x():\n    pass\n    helper.explode()\n",
    }
    folder = store.add(junit=real_pytest(files, "-o", "junit_family=xunit1"), status="failed")
    (group,) = summarize(store.home, folder).failures
    assert (group.file, group.line) == ("test_a.py", 5)
    assert "raise OSError" in group.detail and "x1B" not in group.detail


def test_a_file_cut_anywhere_gives_its_whole_cases_and_then_an_error(store, tmp_path):
    whole = store.junit({f"a.py::é[{n}]": ("passed", "failed: <&>", "skipped: r")[n % 3] for n in range(12)})
    file = tmp_path / "cut.xml"
    for length in random.Random(1).sample(range(len(whole)), 200):
        file.write_bytes(whole[:length])
        cases = []
        with pytest.raises(Failure, match="cut short"):
            cases.extend(read_cases(file))
        assert [case.id for case in cases] == [
            f"a.py::é[{n}]" for n in range(whole[:length].count(b"</testcase>"))
        ]


@pytest.mark.parametrize("time", ["", "nan", "inf", "-1", "1,5"])
def test_a_time_that_is_no_number_counts_as_none(tmp_path, time):
    (tmp_path / "a.xml").write_text(f'<testsuite><testcase name="t" time="{time}"/></testsuite>')
    assert [case.seconds for case in read_cases(tmp_path / "a.xml")] == [0]
