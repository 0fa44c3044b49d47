"""--record-use and --changed, through real nox and pytest, with ranks, programs and ops."""

import shutil
import xml.etree.ElementTree as ElementTree

from support.repositories import commit, edit, git, write

from dsci.engine.actions.selection.use_map import read_map

FILES = {
    "deepspeed/numbers.py": """
        def in_rank():
            return 1

        def in_program():
            return 2

        def in_fixture():
            return 3

        def in_thread():
            return 4

        def in_no_test():
            return 5
    """,
    "tests/unit/sizes.json": "[6]\n",
    "tests/unit/test_use.py": """
        import _thread, json, queue, subprocess, sys
        from pathlib import Path

        import pytest
        from deepspeed import numbers
        from ranks import on_ranks

        def rank_body(rank):
            assert numbers.in_rank() == 1

        @pytest.fixture(scope="module")
        def shared():
            return numbers.in_fixture()

        def test_ranks():
            on_ranks(rank_body)

        def test_idle_ranks():
            on_ranks(abs)

        def test_program(tmp_path):
            script = "from deepspeed.numbers import *; assert in_program() == 2"
            subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)

        @pytest.mark.parametrize("turn", [1, 2])
        def test_fixture(shared, turn):
            assert shared == 3

        def test_foreign_thread():
            answers = queue.Queue()
            _thread.start_new_thread(lambda: answers.put(numbers.in_thread()), ())
            assert answers.get() == 4

        def test_data():
            assert json.loads(Path(__file__).with_name("sizes.json").read_text()) == [6]

        def test_unfollowed():
            subprocess.run([sys.executable, "-c", ""], env={}, check=True)
    """,
}
ON_RANKS = ("--accelerator", "cpu", "--ranks", "2")


def ran(result, phase):
    cases = ElementTree.parse(result.folder / "junit" / f"{phase}.xml").iter("testcase")
    return [case.get("name") for case in cases]


def users(use, phase, kind, name, lines=None):
    found = use.users(kind, name, lines)
    tests = (test for index, test in enumerate(use.tests) if found >> index & 1 and test.phase == phase)
    return {test.id.rpartition("::")[2] for test in tests}


def test_a_recorded_run_lets_later_ones_leave_tests_out(rig, checkout, tmp_path):
    commit(checkout, FILES)
    git(checkout, "checkout", "-qb", "change")
    shutil.rmtree(rig.home / "maps", ignore_errors=True)
    both = ("--phase", "plain", "--phase", "parallel")
    recorded = rig.run("mini_tests", *ON_RANKS, *both, "--record-use").green()
    use = read_map(recorded.folder / "use.json.gz")
    for phase in ("plain", "parallel"):
        assert users(use, phase, "ran", "deepspeed/numbers.py", [3]) == {"test_ranks"}
        assert users(use, phase, "ran", "deepspeed/numbers.py", [6]) == {"test_program"}
        assert users(use, phase, "ran", "deepspeed/numbers.py", [9]) == {"test_fixture[1]", "test_fixture[2]"}
        assert users(use, phase, "ran", "deepspeed/numbers.py", [12]) == {"test_foreign_thread"}
        assert users(use, phase, "ran", "deepspeed/numbers.py", [15]) == set()
        assert users(use, phase, "read", "tests/unit/sizes.json") == {"test_data"}
    assert not list(rig.home.glob("workspaces/*/venv/lib/*/site-packages/dsci_use.pth"))

    write(checkout, {"docs/index.md": "Words."})
    edit(checkout / "deepspeed/numbers.py", "def in_rank", "# A comment.\ndef in_rank")
    idle = rig.run("mini_tests", *ON_RANKS, *both, "--changed").green()
    assert [step["name"] for step in idle.record["steps"]] == ["choose tests"]
    assert "nothing was tested" in idle.output and "Left out 18 tests" in idle.output

    edit(checkout / "deepspeed/numbers.py", "return 5", "return 50")
    commit(checkout, {"tests/unit/test_new.py": "def test_new():\n    pass\n"})
    edit(checkout / "deepspeed/numbers.py", "return 1\n", "return 10\n")
    broken = rig.run("mini_tests", *ON_RANKS, "--phase", "plain", "--changed", "main").red()
    assert ran(broken, "plain") == ["test_new", "test_ranks", "test_unfollowed"]
    assert "Left out 7 tests" in broken.output and "deepspeed/numbers.py:16 (in_no_test)" in broken.output

    # Another machine takes the map over from the run's folder.
    elsewhere = {"DSCI_HOME": tmp_path / "elsewhere"}
    assert "no map yet" in rig.dsci("affected", "--tests", **elsewhere).stdout
    assert "has 18 tests" in rig.dsci("use-map", "--run", recorded.folder, **elsewhere).stdout
    listed = rig.dsci("affected", "--tests", **elsewhere).stdout.splitlines()
    assert listed[0] == "deepspeed/numbers.py:4 (in_rank) changed:" and listed[1].endswith("::test_ranks")
    assert "can affect 4 of 18 tests" in listed[-1]

    # The test that failed runs again, and first, though nothing that it uses differs any more.
    edit(checkout / "deepspeed/numbers.py", "return 10\n", "return 1\n")
    mended = rig.run("mini_tests", *ON_RANKS, "--phase", "plain", "--changed").green()
    assert ran(mended, "plain") == ["test_ranks", "test_new", "test_unfollowed"]
    edit(checkout / "deepspeed/numbers.py", "return 1\n", "return 1 + 0\n")
    shares = []
    for shard in ("1/2", "2/2"):
        result = rig.run(
            "mini_tests", *ON_RANKS, "--phase", "parallel", "--changed", "--shard", shard
        ).green()
        shares += ran(result, "parallel")
        shutil.copytree(result.folder, tmp_path / "shards" / result.folder.name)
    assert sorted(shares) == ["test_new", "test_ranks", "test_unfollowed"]
    merged = rig.dsci("report", "--check", "--run", tmp_path / "shards")
    assert merged.returncode == 0 and "Left out 7 tests" in merged.stdout

    next(rig.home.glob("maps/*/*.gz")).write_bytes(b"damaged")
    whole = rig.run("mini_tests", *ON_RANKS, "--phase", "plain", "--changed").green()
    assert len(ran(whole, "plain")) == 10
    assert "--changed left out no test" in whole.output and "is damaged" in whole.output


IMPORTS = {
    "deepspeed/constants.py": "SIZE = 1\n",
    "deepspeed/settings.py": "import copy\nfrom .constants import *\n\ndef clone():\n    return copy.copy(0)\n",
    "tests/unit/test_use.py": """
        from deepspeed import constants, settings

        def test_clone():
            assert settings.clone() == 0

        def test_size():
            assert constants.SIZE == 1

        def test_neither():
            pass
    """,
}
PLAIN = (*ON_RANKS, "--phase", "plain")


def test_an_edit_that_runs_on_import_chooses_the_tests_that_can_notice_it(rig, checkout):
    commit(checkout, IMPORTS)
    shutil.rmtree(rig.home / "maps", ignore_errors=True)
    rig.run("mini_tests", *PLAIN, "--record-use").green()

    edit(checkout / "deepspeed/constants.py", "SIZE", "from copy import copy\nSIZE")
    broken = rig.run("mini_tests", *PLAIN, "--changed").red()
    assert ran(broken, "plain") == ["test_clone"]
    assert "compare imports" in [step["name"] for step in broken.record["steps"]]

    edit(checkout / "deepspeed/constants.py", "from copy import copy\nSIZE = 1", "SIZE = 2")
    listed = rig.dsci("affected", "--tests").stdout
    assert "deepspeed/constants.py (SIZE) differs after the imports:" in listed
    assert "test_size" in listed and "can affect 1 of 4 tests" in listed


def test_an_unchanged_tree_is_not_green_with_a_known_failure_or_a_misspelt_test(rig, checkout):
    commit(checkout, {**IMPORTS, "deepspeed/constants.py": "SIZE = 2\n"})
    shutil.rmtree(rig.home / "maps", ignore_errors=True)
    rig.run("mini_tests", *PLAIN, "--record-use").red()
    assert ran(rig.run("mini_tests", *PLAIN, "--changed").red(), "plain") == ["test_size"]
    # The map alone knows of it too, as on another machine.
    shutil.rmtree(rig.home / "history")
    assert ran(rig.run("mini_tests", *PLAIN, "--changed").red(), "plain") == ["test_size"]

    commit(checkout, IMPORTS)
    rig.run("mini_tests", *PLAIN, "--record-use").green()
    refused = rig.run("mini_tests", *PLAIN, "--changed", "--", "unit/test_typo.py")
    assert refused.status == 1 and "no such file or folder: unit/test_typo.py" in refused.output
    rig.run("mini_tests", *PLAIN, "--changed", "--", "-k", "typo").red()
    assert (
        "nothing was tested" in rig.run("mini_tests", *PLAIN, "--changed", "--", "-k", "size").green().output
    )
