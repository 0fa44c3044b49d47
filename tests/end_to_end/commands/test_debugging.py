"""pytest's debugging options, and the ways into a job's environment."""

import re
from pathlib import Path

from support.repositories import edit, write
from support.terminal import at_a_terminal
from support.verdicts import PLAIN, TWO_RANKS, edited_job, outcomes

FORKED = ("mini_tests", "--phase", "parallel")
THREE = """
    import os
    def test_a(tmp_path):
        (tmp_path / "evidence").write_text("kept")
        print("a says", os.environ.get("DS_MOOD"))
        assert os.environ.get("DS_MOOD") == "good", tmp_path
    def test_b():
        assert os.environ.get("DS_MOOD")
    def test_c():
        pass
"""


def test_pdb_opens_at_a_failure_of_a_forked_phase(rig, checkout):
    write(checkout, {"tests/unit/test_it.py": "def test_it():\n    secret = 6 * 7\n    assert 0\n"})
    command = rig.command(*FORKED, "--", "--pdb", "-n2", "unit/test_it.py")
    status, shown = at_a_terminal(rig, command, [("(Pdb)", "p secret + 100"), ("(Pdb)", "q")])
    assert status == 130 and "142" in shown and "1 failed" in shown.partition("CANCELLED")[2], shown


def test_a_breakpoint_stops_a_rank_on_a_worker_and_lifts_its_deadline(rig, checkout):
    test = """
        from ranks import Distributed, barrier, on_ranks
        def work(rank):
            if rank == 1:
                breakpoint()
            barrier()
        class TestIt(Distributed):
            def test(self):
                on_ranks(work)
    """
    write(checkout, {"tests/unit/test_it.py": test, "tests/unit/__init__.py": ""})
    command = rig.command(*FORKED, *TWO_RANKS, "--test-timeout", "8", "--", "-n1", "unit/test_it.py")
    prompt = "(Pdb, rank 1)"
    status, shown = at_a_terminal(rig, command, [(prompt, "p rank + 4710", 8), (prompt, "c")])
    assert status == 0 and "4711" in shown and re.search(r"test parallel .* 0/1 tests", shown), shown


def test_without_a_keyboard_a_breakpoint_fails_its_test(rig, checkout):
    write(checkout, {"tests/unit/test_it.py": "def test_it():\n    breakpoint()\n    print()\n"})
    assert "BdbQuit" in rig.run(*FORKED, "--", "unit/test_it.py", quiet=True).red().output


def test_failures_are_kept_repeated_and_forgotten(rig, checkout):
    def run(*arguments):
        return rig.run("mini_tests", "--phase", "plain,parallel", *arguments, quiet=True)

    write(checkout, {"tests/unit/test_it.py": THREE})
    first = run("--", "-x", "-pno:randomly", "unit/test_it.py").red()
    assert outcomes(first, "plain") == {"test_a": "failed"} and list(first.phases) == ["plain"]
    before_summary = first.output.partition("FAILED: mini_tests")[0]
    assert re.search(r"FAILED tests/unit/test_it.py::test_a\n.*\n.*\n  \| a says None", before_summary)
    assert Path(re.search(r"PosixPath\('(.*?)'", first.output)[1], "evidence").read_text() == "kept"

    other = rig.run(*PLAIN, "--", "unit/test_it.py::test_b").red()
    assert "once more" not in other.output and not list(rig.home.glob("workspaces/**/evidence"))
    assert outcomes(run("--failed", "--env", "DS_MOOD=bad").green(), "plain") == {"test_b": "passed"}
    runs = set(rig.home.glob("runs/*"))
    refused = run("--failed")
    assert refused.status == 1 and "No test failed in the last run" in refused.output
    assert set(rig.home.glob("runs/*")) == runs

    last = run("--env", "DS_MOOD=good", "--env", "MY_TOKEN=hunter2hunter2", "--", "--lf", "-s").green()
    assert outcomes(last, "plain") == {"test_a": "passed"} and "a says good" in last.output
    assert last.record["repeat"][-4:] == ["--env", "DS_MOOD=good", "--env", "MY_TOKEN=***"]


def test_failed_leaves_out_no_other_phase_renamed_test_or_broken_folder(rig, checkout, tmp_path):
    changes = {'targets=("unit/test_basics.py",)': 'targets=("unit/",)', "retry_limit=3": "retry_limit=0"}
    changes['ignores=(Ignore("unit/test_nvme.py", "no NVMe device"),),'] = ""
    job = edited_job(rig, tmp_path / "jobs", changes)
    files = {
        "tests/unit/test_p.py": "import pytest\n@pytest.mark.parametrize('n', [1])\ndef test_p(n): assert 0",
        "tests/unit/test_s.py": "import pytest\n@pytest.mark.sequential\ndef test_s(): assert 0",
        "tests/unit/sub/conftest.py": "import absent",
        "tests/unit/sub/test_x.py": "def test_x(): pass",
    }
    write(checkout, files)
    rig.run("mini_tests", "--phase", "plain,sequential", **job).red()
    edit(checkout / "tests/unit/test_p.py", "[1]", "[2]")
    again = rig.run("mini_tests", "--phase", "plain,sequential", "--failed", **job).red()
    assert outcomes(again, "plain") == {"test_p[2]": "failed", "unit.sub": "failed"}
    assert outcomes(again, "sequential")["test_s"] == "failed"
    assert not re.search("--failed.* --replay", again.output)
    # None of the failures is in that file.
    rig.run(*PLAIN, "--", "--lf", "unit/test_basics.py", **job).green()


def test_failed_repeats_the_ranks_and_a_failure_that_skips_is_not_mended(rig, checkout):
    tests = """
        import os, pytest
        def test_plain():
            assert "broken" == "mended"
        @pytest.mark.skipif(os.environ.get("LOCAL_SIZE") != "2", reason="too few ranks")
        def test_two_ranks():
            assert 0
    """
    write(checkout, {"tests/unit/test_it.py": tests})
    rig.run(*PLAIN, *TWO_RANKS, "--", "--maxfail=9", "unit/test_it.py").red()
    edit(checkout / "tests/unit/test_it.py", "broken", "mended")
    skipping = rig.run(*PLAIN, "--failed", "--accelerator", "cpu", "--ranks", "1").red()
    assert "test_two_ranks failed earlier and is not mended: now it skips" in skipping.cause["message"]
    assert outcomes(rig.run(*PLAIN, "--failed").red(), "plain") == {"test_two_ranks": "failed"}


def test_an_excused_import_does_not_stop_x(rig, checkout):
    files = {"test_0.py": "raise RuntimeError('Arch unsupported')", "test_1.py": "def test_it(): assert 0"}
    write(checkout / "tests/unit", files)
    assert outcomes(rig.run(*PLAIN, "--", "-x", "unit/").red(), "plain")["test_it"] == "failed"


def test_collecting_lists_the_tests_and_is_no_green_run(rig, checkout):
    write(checkout, {"tests/unit/test_it.py": THREE})
    listed = rig.run(*FORKED, "--", "--collect-only", "-q", quiet=True).green()
    assert "unit/test_it.py::test_b" in listed.output and "ran no test" in listed.notes
    assert listed.record["install_only"] and not listed.phases
    assert "No test was collected" in rig.run(*FORKED, "--", "--co", "-k", "nothing").red().output


def test_shell_runs_a_command_in_the_jobs_environment(rig):
    script = "import deepspeed, os, sys; print(os.getcwd(), sys.prefix, os.environ['DS_MOOD']); sys.exit(7)"
    before = set(rig.home.glob("runs/*"))
    done = rig.dsci("shell", *PLAIN, *rig.options, "--env", "DS_MOOD=x", "--", "python", "-c", script)
    assert done.returncode == 7 and set(rig.home.glob("runs/*")) == before, done.stderr
    assert re.fullmatch(rf"({rig.home}/workspaces/\S+)/src/deepspeed/tests \1/venv x\n", done.stdout)


def test_help_leads_with_test_and_has_none_of_invokes_options(rig):
    text = rig.dsci("--help").stdout
    assert re.findall(r"(?m)^  (\w+)", text)[:3] == ["test", "check", "report"] and "sudo" not in text
