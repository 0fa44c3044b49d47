"""SIGKILL at seeded moments. The next run must be right, and every record must still open."""

import itertools
import json
import os
import random
import shutil
import time

import psutil
import pytest
from support.repositories import commit, git
from support.rig import wait_for

from dsci.store.home import Home, locked
from dsci.store.runs import load_record, run_folders

KILLS = int(os.environ.get("DSCI_TEST_KILLS", "5"))
KILLS_A_SEED = 25
# The report is what follows the last step.
STAGES = (("fetch",), ("environment", "toolchain", "install"), ("build",), ("test",), ())
REPORT_SECONDS = 0.1
TEST = "from deepspeed.ops import beta_op\ndef test_op():\n    assert beta_op.value == 105"


def kill_during(rig, job, step, moment):
    process = rig.start(*job)
    if step:
        # The earlier run has such a log too.
        wait_for(lambda: len(list(rig.home.glob(f"runs/*/{step['log']}"))) == 2)
    else:
        records = "runs/*/record.json"
        wait_for(
            lambda: (
                [json.loads(path.read_text())["status"] for path in rig.home.glob(records)] == ["passed"] * 2
            )
        )
    time.sleep(moment)
    process.kill()
    process.communicate()
    return process.returncode == -9


@pytest.mark.parametrize("first", range(0, KILLS, KILLS_A_SEED))
def test_after_a_kill_at_any_moment_the_next_run_is_right(fresh, checkout, tmp_path, first):
    rng = random.Random(first)
    commit(checkout, {"tests/unit/test_op.py": TEST})
    job = ("mini_tests", "--phase", "plain,mii", "--ops", "beta", "--source", f"{checkout.as_uri()}@main")
    earlier = fresh.run(*job).green()
    landed = 0
    for index, stage in zip(range(first, min(KILLS, first + KILLS_A_SEED)), itertools.cycle(STAGES)):
        # Empty but for one run, so that there is something to fetch, install and compile.
        fresh.home = tmp_path / f"hôme {index}"
        shutil.copytree(earlier.folder, fresh.home / "runs" / earlier.folder.name)
        step = stage and rng.choice([s for s in earlier.record["steps"] if s["name"].startswith(stage)])
        moment = rng.random() * (step["seconds"] if step else REPORT_SECONDS)
        killed = kill_during(fresh, job, step, moment)
        landed += killed
        print(
            f"{'Killed' if killed else 'Too late'} {moment:.2f} s into {step['name'] if step else 'the report'}"
        )

        assert fresh.run(*job).green().phases["plain"]["tests"]["passed"] == 2
        folders = list(run_folders(Home(fresh.home)))
        statuses = [load_record(folder).status for folder in folders]
        assert statuses in (["passed", "cancelled", "passed"], ["passed"] * 3)
        assert fresh.report("--run", folders[1])["status"] == statuses[1]
        shutil.rmtree(fresh.home)
    assert landed


def test_the_next_run_waits_until_a_killed_runs_commands_have_ended(fresh, checkout, tmp_path):
    started = tmp_path / "started"
    (checkout / "setup.py").write_text(f"import time\nopen({str(started)!r}, 'w').close()\ntime.sleep(600)\n")
    killed = fresh.start("mini_tests", "--phase", "plain")
    wait_for(started.exists)
    watchdog = next(
        child for child in psutil.Process(killed.pid).children() if "dsci-watchdog" in child.cmdline()
    )
    watchdog.suspend()
    killed.kill()
    killed.communicate()
    (workspace,) = fresh.home.glob("workspaces/mini*")
    with locked(workspace, "commands", wait=False) as is_free:
        watchdog.resume()
        assert not is_free
    git(checkout, "checkout", "setup.py")
    fresh.run("mini_tests", "--phase", "plain").green()
