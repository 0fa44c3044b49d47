"""--budget, through real nox and pytest."""

import shutil
import xml.etree.ElementTree as ElementTree

import pytest
from support.repositories import commit, edit, write

FILES = {
    "deepspeed/queue.py": "def depth():\n    return 1\n",
    "tests/unit/test_queue.py": """
        import time
        import pytest
        from deepspeed.queue import depth

        @pytest.fixture(scope="module")
        def shared():
            yield
            assert depth() != 3, "the fixture was ended"

        @pytest.mark.parametrize("turn", range(6))
        def test_depth(shared, turn):
            time.sleep(0.2)
            assert depth() in (1, 3)
    """,
}


def ran(result, phase):
    return len(list(ElementTree.parse(result.folder / "junit" / f"{phase}.xml").iter("testcase")))


@pytest.mark.parametrize("phase", ["plain", "parallel"])
def test_no_test_starts_after_the_budget_but_an_earlier_failure(rig, checkout, phase):
    commit(checkout, FILES)
    shutil.rmtree(rig.home / "maps", ignore_errors=True)
    budget = ("--accelerator", "cpu", "--phase", phase, "--budget", "0.000001")
    idle = rig.run("mini_tests", *budget).green()
    assert len(idle.record["steps"]) == 1 and "nothing was tested" in idle.output

    edit(checkout / "deepspeed/queue.py", "return 1", "return 2")
    red = rig.run("mini_tests", *budget).red()
    assert ran(red, phase) == 1 and "guessed" in red.output and "did not reach 5 guessed tests" in red.output

    edit(checkout / "deepspeed/queue.py", "return 2", "return 1 + 0")
    mended = rig.run("mini_tests", *budget).green()
    assert mended.phases[phase]["settled"]


def test_the_fixtures_of_the_last_test_are_ended(rig, checkout):
    commit(checkout, FILES)
    shutil.rmtree(rig.home / "maps", ignore_errors=True)
    edit(checkout / "deepspeed/queue.py", "return 1", "return 3")
    red = rig.run("mini_tests", "--accelerator", "cpu", "--phase", "plain", "--budget", "0.1").red()
    assert "the fixture was ended" in red.output


def test_a_budget_that_reaches_only_skips_is_red(rig, checkout):
    commit(checkout, FILES)
    shutil.rmtree(rig.home / "maps", ignore_errors=True)
    write(checkout, {"tests/unit/test_[new].py": "import pytest\n\ndef test_new():\n    pytest.skip()\n"})
    red = rig.run("mini_tests", "--accelerator", "cpu", "--phase", "plain", "--budget", "0.000001").red()
    assert "all that the budget reached were skipped" in red.cause["message"]


def test_a_phase_that_broke_earlier_is_tried_on_a_clean_tree(rig, checkout):
    commit(checkout, {"tests/unit/conftest.py": "import atexit, os\natexit.register(os.abort)\n"})
    shutil.rmtree(rig.home / "maps", ignore_errors=True)
    phase = ("--accelerator", "cpu", "--phase", "plain")
    whole = rig.run("mini_tests", *phase).red()
    assert rig.run("mini_tests", *phase, "--budget", "5").red().cause["message"] == whole.cause["message"]


def test_the_likeliest_phase_comes_first_and_leaves_the_next_its_share(rig, checkout):
    commit(checkout, {**FILES, "tests/unit/test_queue.py": "def test_queue_depth():\n    pass\n"})
    shutil.rmtree(rig.home / "maps", ignore_errors=True)
    edit(checkout / "deepspeed/queue.py", "return 1", "return 2")
    slow = "import pytest, time\n\n@pytest.mark.sequential\ndef test_new():\n    time.sleep(2)\n"
    write(checkout, {"tests/unit/test_basics.py": slow})
    phases = ("--phase", "plain", "--phase", "sequential")
    green = rig.run("mini_tests", "--accelerator", "cpu", *phases, "--budget", "1.9").green()
    assert list(green.phases) == ["sequential", "plain"]
    assert ran(green, "sequential") == 1 and ran(green, "plain")
