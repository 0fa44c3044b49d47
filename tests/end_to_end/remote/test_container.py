"""The miniature in a real container."""

import os
import re
import shutil
import signal
import subprocess
import time

import pytest
from support.machines import IN_THE_IMAGE, image_for, processes_of, start_waiting
from support.repositories import git, write
from support.rig import FIXTURES, Rig
from support.terminal import at_a_terminal

from dsci.host.files import file_sha256

pytestmark = pytest.mark.container


@pytest.fixture(params=["apptainer", "podman"])
def engine(request):
    return request.param


@pytest.fixture
def boxed(rig, engine, shared):
    """Not offline: the driver for the image comes from the index."""
    image, variables = image_for(engine)
    options = ("--wheelhouse", shared / "wheelhouse", "--container", image)
    return Rig(rig.home, rig.cwd, rig.variables | variables, options)


def digest_by_engine(engine, image):
    if engine == "apptainer":
        return f"sha256:{file_sha256(image)}"
    inspect = ["podman", "image", "inspect", "--format={{.Digest}}", image]
    return subprocess.run(inspect, capture_output=True, text=True).stdout.strip()


def test_a_job_runs_in_the_image_and_leaves_its_results_with_the_user(boxed, engine, checkout, tmp_path):
    # A worktree's history is outside it, and the engines part their options at commas.
    boxed.cwd = tmp_path / "work, tree"
    git(checkout, "worktree", "add", "--detach", boxed.cwd)
    test = f"""
        import os, pytest, shutil
        def test_where():
            assert {IN_THE_IMAGE} and shutil.disk_usage("/dev/shm").total >= 2 << 30
            assert os.environ["HF_TOKEN"] == "hf_$(id)secret" and "HOSTS_OWN" not in os.environ
            with pytest.raises(OSError):
                open({str(boxed.cwd / "setup.py")!r}, "a")
        def test_fails():
            assert 1 + 1 == 3
    """
    write(boxed.cwd, {"tests/unit/test_where.py": test})
    variables = {"HF_TOKEN": "hf_$(id)secret", "HOSTS_OWN": 1, "HF_HOME": tmp_path / "models"}
    result = boxed.run("mini_tests", "--accelerator", "cpu", "--phase", "plain", **variables).red()

    record, image = result.record, boxed.options[-1]
    assert result.phases["plain"]["tests"] == {"passed": 2, "failed": 1, "skipped": 0, "flaky": 0}
    assert record["toolchain"]["image"] == f"{image}@{digest_by_engine(engine, image)}"
    assert record["revisions"]["deepspeed"]["commit"] == git(checkout, "rev-parse", "HEAD")
    assert re.search(r"nox -s mini_tests .*--container .*test_fails", result.output)
    assert result.output.count("Run folder: ") == 1 and boxed.report()["status"] == "failed"
    assert (result.folder / "junit/plain.xml").is_file() and (result.folder / "report.html").is_file()
    assert {path.lstat().st_uid for path in boxed.home.rglob("*")} == {os.getuid()}
    assert not any(b"secret" in path.read_bytes() for path in result.folder.rglob("*") if path.is_file())


def test_the_host_and_the_image_share_caches_but_not_a_virtualenv(boxed, rig):
    headers = rig.variables["SMALL_TORCH"]
    boxed.variables |= {
        "DSCI_CONTAINER_MOUNTS": headers,
        "DSCI_CONTAINER_OPTIONS": f"--env=SMALL_TORCH={headers}",
    }
    first = boxed.run("mini_ops").green()
    rig.run("mini_ops").green()
    again = boxed.run("mini_ops", "--offline").green()
    assert first.record["ops"] and (again.folder / again.record["wheel"]).is_file()
    assert not again.compiled and "Making the virtualenv" not in again.notes


def test_ctrl_c_ends_all_that_runs_in_the_container(boxed):
    process = start_waiting(boxed, "--accelerator", "cpu")
    began = time.monotonic()
    process.send_signal(signal.SIGINT)
    result = boxed.finish(process)
    assert (result.status, result.record["status"]) == (130, "cancelled") and time.monotonic() - began < 7
    assert result.record["steps"][-1]["status"] == "cancelled" and not processes_of(boxed.home)


@pytest.mark.parametrize("engine", ["podman"])
def test_the_workflows_image_variables_volumes_and_packages_are_used(boxed, checkout, tmp_path):
    write(tmp_path, {"volume/marker": "here"})
    container = (
        f"Container({str(boxed.options[-1])!r}, volumes=({f'{tmp_path}/volume:/mnt:ro'!r}, '/runners-own:/srv'), "
        "options=('--gpus all', '--name fixed', '-e FROM_WORKFLOW=1', '--shm-size 3G'))"
    )
    job = (
        (FIXTURES / "miniature_sessions/mini_tests.py")
        .read_text()
        .replace("Triggers, W", "Container, Triggers, W")
    )
    job = job.replace('("ubuntu-24.04",))', f'("ubuntu-24.04",), {container}, system_packages=("hello",))')
    test = """
        import os, shutil
        def test_it():
            assert open("/mnt/marker").read() == "here" and os.environ["FROM_WORKFLOW"] and shutil.which("hello")
    """
    write(tmp_path, {"jobs/mini_tests.py": job, "checkout/tests/unit/test_workflow.py": test})
    boxed.options = boxed.options[:-1]
    result = boxed.run(
        "mini_tests", "--accelerator=cpu", "--phase=plain", DSCI_SESSIONS=tmp_path / "jobs"
    ).green()
    assert (
        result.phases["plain"]["tests"]["passed"] == 2
        and "Added to the image, as the workflow does: hello" in result.notes
    )
    assert not shutil.which("hello") and not os.path.exists("/runners-own")


def test_a_command_runs_in_the_jobs_environment_in_the_image(boxed):
    script = f"import deepspeed, os; print({IN_THE_IMAGE}); exit(7)"
    done = boxed.dsci(
        "shell", "mini_tests", *boxed.options, "--accelerator=cpu", "--", "python", "-c", script
    )
    assert (done.returncode, done.stdout) == (7, "True\n"), done.stderr
    # This one unpacked a companion's archive, which names another owner than the container's root.
    assert {path.lstat().st_uid for path in boxed.home.rglob("*")} == {os.getuid()}


@pytest.mark.parametrize("engine", ["podman"])
def test_dockers_default_of_shared_memory_is_refused_at_once(boxed, checkout):
    write(checkout, {"csrc/cpu/comm/shm.cpp": ""})
    cause = boxed.run("mini_tests", "--accelerator=cpu", DSCI_CONTAINER_OPTIONS="--shm-size=64m").red().cause
    assert cause["step"] == "check machine" and "/dev/shm has 64 MiB free" in cause["message"]


def test_the_debugger_has_the_terminal(boxed, checkout):
    write(checkout, {"tests/unit/test_it.py": "def test_it():\n    secret = 6 * 7\n    assert 0\n"})
    command = boxed.command(
        "mini_tests", "--accelerator=cpu", "--phase=plain", "--", "--pdb", "unit/test_it.py"
    )
    status, shown = at_a_terminal(boxed, command, [("(Pdb)", "p secret + 100"), ("(Pdb)", "c")])
    assert status == 1 and "142" in shown and "FAILED: mini_tests" in shown, shown


def test_torch_host_is_the_images_own(boxed, tmp_path):
    write(
        tmp_path,
        {"site/torch-2.9.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: torch\nVersion: 2.9.0\n"},
    )
    mount = (
        f"--mount=type=bind,source={tmp_path / 'site'},destination=/usr/local/lib/python3.11/dist-packages"
    )
    options = ("--accelerator=cpu", "--phase=plain", "--torch=host", "--install-only")
    result = boxed.run("mini_tests", *options, DSCI_CONTAINER_OPTIONS=mount).green()
    assert "stand in for the pins: torch 2.9.0" in result.notes


def test_an_engine_that_cannot_start_the_image_is_quoted(boxed):
    cause = boxed.run("mini_ops", DSCI_CONTAINER_OPTIONS="--no-such-option").red().cause
    assert "no-such-option" in cause["detail"] and cause["step"] == "image"


def test_an_image_that_is_not_here_is_named_offline(boxed, engine):
    boxed.options = ("--offline", "--container", "localhost/absent")
    cause = boxed.run("mini_ops", DSCI_CONTAINER_ENGINE=engine).red().cause
    assert "localhost/absent" in cause["message"] and "offline" in cause["message"]
