"""The miniature on a real Slurm."""

import re
import signal
import time

import pytest
from filelock import FileLock
from support.machines import IN_THE_IMAGE, SLURM, image_for, processes_of, require_start, slurm, start_waiting
from support.repositories import write
from support.rig import Rig, wait_for

pytestmark = pytest.mark.slurm

MANY_TESTS = f"""
    import os, pytest
    @pytest.mark.parametrize("number", range(8))
    def test_on_a_node(number):
        assert os.environ["UV_OFFLINE"] and "SLURM_JOB_ID" not in os.environ
        assert {IN_THE_IMAGE} == ("HF_IN_IMAGE" in os.environ)
        assert number != int(os.environ.get("HF_FAILING", -1))
"""


@pytest.fixture
def cluster(rig, shared):
    """One test at a time, since some take the node away."""
    require_start()
    with FileLock(shared / "slurm.lock"):
        yield Rig(rig.home, rig.cwd, rig.variables | SLURM, rig.options)


def submit_waiting(cluster):
    process = start_waiting(cluster, "--slurm")
    return process, slurm("squeue", "--noheader", "--name=dsci-mini_tests", "--format=%F").split()[0]


def test_shards_are_one_array_and_one_report(cluster, checkout, tmp_path):
    # An empty DSCI_HOME and no wheelhouse: the nodes are offline, so they live on what was fetched.
    cluster.home, cluster.options = tmp_path / "a home", ()
    write(checkout, {"tests/unit/test_many.py": MANY_TESTS})
    options = ("--phase", "plain", "--slurm", "partition=usual,comment=a $(b)", "time=7", "--shards", "3")
    # sbatch would let these override the script.
    overriding = {
        "SBATCH_TIMELIMIT": 9,
        "SBATCH_REQUEUE": 1,
        "SBATCH_EXPORT": "NONE",
        "SBATCH_PARTITION": "absent",
    }
    result = cluster.run("mini_tests", *options, HF_FAILING=5, UV_CACHE_DIR=None, **overriding).red()

    report = cluster.report()
    assert (report["status"], report["tests"]["passed"], report["tests"]["failed"]) == ("failed", 8, 1)
    job = re.search(r"Slurm job (\d+), on ", result.notes)[1]
    shown = slurm("scontrol", "show", "job", job)
    assert sorted(re.findall(r"ArrayTaskId=(\d+)", shown)) == ["0", "1", "2"]
    for wanted in (
        "TimeLimit=00:07:00",
        "gpu:2",
        "CPUs/Task=8",
        "MinMemoryNode=32G",
        "Comment=a $(b)",
        "Requeue=0",
    ):
        assert wanted in shown
    assert f"Slurm job {job}_2 (shard 3/3): ended on" in result.output and "[3/3] " in result.output
    assert re.search(r"nox -s mini_tests .*--slurm .*test_on_a_node\[5\]", result.output)
    assert all((result.folder / step["log"]).is_file() for step in result.record["steps"])


@pytest.mark.container
@pytest.mark.parametrize("engine", ["apptainer", "podman"])
def test_it_composes_with_a_container(cluster, checkout, engine):
    image, variables = image_for(engine)
    cluster.options = cluster.options[1:]
    write(checkout, {"tests/unit/test_many.py": MANY_TESTS})
    options = ("--phase=plain", "--accelerator=cpu", "--container", image, "--slurm", "--shards=2")
    result = cluster.run("mini_tests", *options, **variables, HF_IN_IMAGE=1).green()
    assert cluster.report()["tests"]["passed"] == 9 and "@sha256:" in result.record["toolchain"]["image"]


def test_ops_are_compiled_on_the_nodes_and_not_on_the_login_node(cluster):
    result = cluster.run("mini_ops", "--slurm", "--shards", "2").green()
    (fetching,) = result.folder.glob("logs/*login-node.log")
    assert sorted(op["name"] for op in result.record["ops"]) == ["alpha", "beta"]
    assert "alpha.cpp" not in fetching.read_text() and result.record["compilations"]


def test_ctrl_c_cancels_the_submission(cluster):
    process, job = submit_waiting(cluster)
    began = time.monotonic()
    process.send_signal(signal.SIGINT)
    result = cluster.finish(process)
    assert (result.status, result.record["status"]) == (130, "cancelled") and time.monotonic() - began < 7
    wait_for(lambda: slurm("squeue", "-h", "--states=all", f"--jobs={job}", "--format=%T") == "CANCELLED", 10)
    assert not processes_of(cluster.home)


def test_a_waiting_job_says_why_and_can_be_cancelled(cluster):
    process = cluster.start("mini_tests", "--slurm", "hold", "--shards", "2")
    assert any("waiting (JobHeldUser)" in line for line in process.stdout)
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 130 and cluster.report()["status"] == "cancelled"
    assert not slurm("squeue", "--noheader", "--name=dsci-mini_tests")


def preempt(job):
    slurm("sbatch", "--partition=urgent", "--exclusive", "--output=/dev/null", "--wrap=true")


def run_out_of_time(job):
    slurm("scontrol", "update", f"JobId={job}", "EndTime=now+1")


def lose_the_node(job):
    node = slurm("sinfo", "--noheader", "--partition=usual", "--format=%N")
    slurm("scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=test")
    slurm("scontrol", "update", f"NodeName={node}", "State=RESUME")


def cancel_from_outside(job):
    slurm("scancel", job)


@pytest.mark.parametrize(
    ("mishap", "words"),
    [
        (preempt, "was preempted"),
        (run_out_of_time, "reached its time limit"),
        (lose_the_node, "lost its node"),
        (cancel_from_outside, "was cancelled from outside"),
    ],
)
def test_a_job_that_slurm_ends_is_red_and_says_why(cluster, mishap, words):
    process, job = submit_waiting(cluster)
    mishap(job)
    result = cluster.finish(process).red()
    assert re.fullmatch(rf"Slurm job {job} on \S+ {words}.*", result.cause["message"])
    assert words in result.output and cluster.dsci("report", "--check").returncode == 1
    wait_for(lambda: not processes_of(cluster.home), 30)


def test_a_wrong_partition_is_refused_before_any_download(cluster):
    result = cluster.run("mini_tests", "--slurm", "partition=absent").red()
    assert "invalid partition" in result.cause["detail"].lower() and len(result.record["steps"]) == 1
