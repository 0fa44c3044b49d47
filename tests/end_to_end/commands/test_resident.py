"""The preloader that `dsci test` leaves running gives the results of a cold start, or steps aside."""

import os
import signal
import stat
import subprocess

import psutil
import pytest
from support.repositories import commit, edit, git, write
from support.rig import wait_for
from support.terminal import at_a_terminal

from dsci.engine.actions.testing.stacks import is_alive

IT = "tests/unit/test_it.py"
SAYS = """
    import os, deepspeed, heavy
    def test_it():
        state = "cold" if heavy.IMPORTED_IN == os.getpid() else "warm"
        print("says", state, deepspeed.GREETING, heavy.MOOD, deepspeed.size())
"""
RANKS = """
    import multiprocessing, os, time, pytest, deepspeed, heavy
    from ranks import Distributed, barrier, on_ranks
    def work(rank):
        {work}
    class TestIt(Distributed):
        def test(self):
            on_ranks(work)
"""
TWO_RANKS = ("--accelerator", "cpu", "--ranks", "2")
WAITS = """
    import os, pathlib, time, deepspeed
    def test_it():
        pathlib.Path("{folder}/pid-%d" % os.getpid()).touch()
        while not os.path.exists("{folder}/go"):
            time.sleep(0.02)
"""


def says(daily, *options, **variables):
    output = daily.test(IT, "-s", *options, **variables).green().output
    return output.partition("says ")[2].partition("\n")[0], output


def test_deepspeed_is_imported_afresh_after_an_edit_and_a_branch_switch(daily, checkout):
    commit(checkout, {IT: SAYS})
    first, output = says(daily)
    assert first == "warm hello None 3" and "Starting cold, and preloading" in output
    (resident,) = daily.residents
    git(checkout, "checkout", "-qb", "other")
    edit(checkout / "deepspeed/__init__.py", "hello", "howdy")
    edited, output = says(daily)
    assert edited == "warm howdy None 3" and "cold" not in output
    commit(checkout)
    git(checkout, "checkout", "-q", "-")
    assert says(daily)[0] == "warm hello None 3" and daily.residents == [resident]
    assert says(daily, "--no-preload")[0] == "cold hello None 3"


def test_what_the_packages_saw_on_import_is_never_out_of_date(daily, checkout):
    daily.write({IT: SAYS})
    says(daily)
    said, output = says(daily, HEAVY_MOOD="typed")
    assert said == "warm hello typed 3" and "the variable HEAVY_MOOD has changed" in output
    says(daily)
    edit(daily.site / "heavy/extra.py", "3", "44")
    said, output = says(daily)
    assert said == "warm hello None 44" and "extra.py has changed" in output
    edit(
        checkout / "deepspeed/__init__.py",
        "import heavy\n",
        "import os\nos.environ['HEAVY_MOOD'] = 'own'\nimport heavy\n",
    )
    assert says(daily)[0] == "warm hello own 44"
    edit(checkout / "deepspeed/__init__.py", "os.environ['HEAVY_MOOD'] = 'own'", "")
    assert says(daily)[0] == "warm hello None 44"
    edit(checkout / "tests/conftest.py", "import sys", "import os, sys\nos.environ['HEAVY_MOOD'] = 'conf'")
    assert says(daily)[0] == "warm hello conf 44"
    edit(checkout / IT, "import os,", "import os\nos.environ['HEAVY_MOOD'] = 'test'\nimport")
    said, output = says(daily)
    assert said == "cold hello test 44" and "Starting cold, because the variable HEAVY_MOOD" in output
    wait_for(lambda: len(daily.residents) == 1)


@pytest.mark.parametrize("phase", ["plain", "parallel"])
def test_an_import_that_an_edit_removes_is_missed(daily, checkout, phase):
    daily.write({IT: SAYS})
    workers = ["-n2"] if phase == "parallel" else []
    daily.test(IT, *workers, phase=phase).green()
    edit(checkout / "deepspeed/__init__.py", "import heavy.extra\n", "")
    assert "has no attribute 'extra'" in daily.test(IT, *workers, phase=phase).red().output


def test_it_steps_aside_where_the_imports_themselves_could_decide(daily):
    daily.write({IT: SAYS})
    assert says(daily, "-Werror::UserWarning")[0].startswith("cold")
    daily.write(
        {"tests/unit/test_other.py": "import sys\ndef test():\n    assert 'heavy' not in sys.modules\n"}
    )
    assert "do not import DeepSpeed" in daily.test("tests/unit/test_other.py").green().output
    own = "import os, types\nIMPORTED_IN, MOOD, extra = os.getpid(), 'own', None\n"
    daily.write({"heavy/__init__.py": own, "heavy/extra.py": "SIZE = 5\n"})
    assert says(daily)[0] == "cold hello own 5"


def test_a_package_that_imports_deepspeed_is_left_to_each_fork(daily, checkout):
    write(daily.site, {"needy.py": "import deepspeed\n"})
    edit(checkout / "deepspeed/__init__.py", "GREETING", "import needy\nGREETING")
    daily.write({IT: SAYS})
    assert says(daily)[0] == "warm hello None 3"
    edit(checkout / "deepspeed/__init__.py", "hello", "howdy")
    assert says(daily)[0] == "warm howdy None 3"


def test_a_new_virtualenv_gets_a_new_preloader(daily):
    daily.write({IT: SAYS})
    says(daily)
    (before,) = daily.residents
    daily.write({"requirements/requirements.txt": "newcomer\n"})
    assert "the installed packages have changed" in says(daily)[1] and daily.residents != [before]


def test_workers_and_ranks_are_forked_too_and_a_hung_rank_shows_its_stack(daily):
    spawned = """
    def test_spawn():
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.apply(work, [0])
    """
    work = "assert b'preloading.server' in open('/proc/self/cmdline', 'rb').read()"
    daily.write({IT: RANKS.format(work=work) + spawned, "tests/unit/__init__.py": ""})
    assert "PASSED: 2 passed" in daily.test(IT, *TWO_RANKS, "-n2", phase="parallel").green().output
    daily.write({IT: RANKS.format(work="time.sleep(600 * rank)")})
    output = daily.test(IT, *TWO_RANKS, "--test-timeout", "3").red().output
    assert f"Rank 1 stood at:\n  |   {IT}:5 in work" in output
    wait_for(lambda: not daily.residents[0].children())


def test_a_crash_is_told_as_one(daily):
    daily.write({IT: "import os, deepspeed\ndef test_it():\n    os.abort()\ndef test_next():\n    pass\n"})
    output = daily.test(IT).red().output
    assert "killed by signal 6" in output and "1 failed, 1 passed" in output


def test_the_debugger_works_through_it_and_shows_the_checkout(daily, checkout):
    daily.write({IT: "import deepspeed\ndef test_it():\n    secret = 6 * 7\n    assert 0\n"})
    answers = [("(Pdb)", "p secret + 100"), ("(Pdb)", "c")]
    status, shown = at_a_terminal(daily.rig, daily.command(IT, "--pdb", "--color=no"), answers)
    assert status == 1 and "142" in shown and f"> {checkout / IT}(4)" in shown, shown
    assert f"{IT}:4: AssertionError" in shown.partition("(Pdb)")[0] and "Starting cold, because" not in shown
    daily.write({IT: RANKS.format(work="rank and breakpoint(); barrier()"), "tests/unit/__init__.py": ""})
    answers = [("(Pdb, rank 1)", "p rank + 4710"), ("(Pdb, rank 1)", "c")]
    status, shown = at_a_terminal(daily.rig, daily.command(IT, *TWO_RANKS), answers)
    assert status == 0 and "4711" in shown and "workspaces" not in shown.partition("rank 1")[0], shown


def waiting(daily, folder, count=1):
    """Starts commands whose one test waits for the file `go`. Gives them and the tests' processes."""
    daily.write({IT: WAITS.format(folder=folder)})
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "stdin": subprocess.DEVNULL}
    commands = [
        subprocess.Popen(
            daily.command(IT), cwd=daily.rig.cwd, env=daily.rig.environment(), text=True, **streams
        )
        for _ in range(count)
    ]
    wait_for(lambda: len(list(folder.glob("pid-*"))) == count)
    return commands, [int(file.name[4:]) for file in folder.glob("pid-*")]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_ending_the_command_ends_its_tests_and_spares_the_preloader(daily, tmp_path, number):
    (command,), (test,) = waiting(daily, tmp_path)
    before = daily.residents
    command.send_signal(number)
    output = command.communicate(timeout=60)[0]
    assert command.returncode == (130 if number == signal.SIGINT else -9)
    if number == signal.SIGINT:
        assert output.count(f"{IT}::test_it") == 1 and "failed" not in output
    wait_for(lambda: not is_alive(test), 30)
    (tmp_path / "go").touch()
    assert "cold" not in daily.test(IT).green().output and daily.residents == before


def test_two_commands_at_once_outlive_their_killed_preloaders(daily, tmp_path):
    commands, _ = waiting(daily, tmp_path, count=2)
    for resident in daily.residents:
        resident.kill()
    (tmp_path / "go").touch()
    assert all("PASSED: 1 passed" in command.communicate(timeout=60)[0] for command in commands)
    assert "Starting cold, and preloading" in daily.test(IT).green().output


def test_only_dsci_test_leaves_one_and_never_in_ci_and_it_can_be_stopped(daily, rig):
    daily.write({IT: SAYS})
    assert says(daily, CI="1")[0].startswith("warm") and not daily.residents
    commands = [" ".join(one.info["cmdline"] or ()) for one in psutil.process_iter(["cmdline"])]
    assert not [command for command in commands if f"preloading.server {rig.home}" in command]
    says(daily)
    says(daily, CI="1", HEAVY_MOOD="another run's")
    assert "cold" not in says(daily)[1]
    (resident,) = daily.residents
    (folder,) = (path for path in rig.home.glob("workspaces/*/preloader") if str(path) in resident.cmdline())
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert [os.readlink(f"/proc/{resident.pid}/fd/{one}") for one in (0, 1)] == ["/dev/null", f"{folder}/log"]
    assert f"(process {resident.pid}) holds" in rig.dsci("clean").stdout
    assert "has ended" in rig.dsci("stop").stdout and not is_alive(resident.pid)
    assert rig.dsci("stop").stdout == "No preloader is running.\n"


def test_it_leaves_when_it_is_idle_or_its_workspace_is_cleaned(daily, rig, tmp_path):
    daily.write({IT: SAYS})
    impatient = "import dsci.store.residents as r; r.IDLE_SECONDS = 1; from dsci.cli import main; main()"
    program, *arguments = daily.command(IT)
    assert rig.execute([program.replace("bin/dsci", "bin/python"), "-c", impatient, *arguments]).status == 0
    wait_for(lambda: not daily.residents, 30)
    rig.home = tmp_path / "home"
    says(daily)
    (resident,) = daily.residents
    rig.dsci("clean", "--max-size", "0")
    assert not is_alive(resident.pid)


def test_a_package_that_now_imports_less_is_learnt_again(daily, checkout, rig):
    edit(checkout / "deepspeed/__init__.py", "import heavy.extra\n", "")
    edit(daily.site / "heavy/__init__.py", "import os\n", "import os\nimport heavy.extra\n")
    daily.write({IT: SAYS})
    says(daily)
    rig.dsci("stop")
    edit(daily.site / "heavy/__init__.py", "import heavy.extra\n", "")
    assert "has no attribute 'extra'" in daily.test(IT).red().output
