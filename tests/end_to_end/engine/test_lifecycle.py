import signal
import subprocess

import psutil
import pytest
from support.repositories import write
from support.rig import PROGRAMS, PROJECT, wait_for

PLAIN = ("mini_tests", "--phase", "plain")


@pytest.fixture
def stubborn_child(checkout, tmp_path):
    """A test hangs, and its child ignores SIGTERM in a session of its own. Gives the child, once it runs."""
    file = tmp_path / "pid"
    script = f"trap '' TERM INT; echo $$ > {file}; while true; do sleep 1; done"
    test = f"import subprocess\ndef test_hang():\n    subprocess.run(['sh', '-c', {script!r}], start_new_session=True)"
    write(checkout, {"tests/unit/test_hang.py": test})

    def child():
        wait_for(lambda: file.exists() and file.read_text().strip())
        return psutil.Process(int(file.read_text()))

    return child


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_cancels_the_run_and_leaves_no_process(rig, stubborn_child, number):
    process = rig.start(*PLAIN)
    child = stubborn_child()
    process.send_signal(number)
    # GitHub kills the step 10 s after its first signal.
    wait_for(lambda: is_gone(child), seconds=7)
    result = rig.finish(process)
    assert result.status != 0 and result.record["status"] == "cancelled" and is_gone(child)


def test_the_deadline_names_the_test_that_hung(rig, stubborn_child):
    process = rig.start(*PLAIN, "--timeout", "600")
    child = stubborn_child()
    # The deadline's own signal, now that the test is known to hang.
    process.send_signal(signal.SIGALRM)
    result = rig.finish(process).red()
    assert "unit/test_hang.py::test_hang" in result.cause["message"] and is_gone(child)


def test_the_deadline_ends_any_step(fresh):
    assert "deadline of 0.2 s" in fresh.run("mini_ops", "--timeout", "0.2").red().cause["message"]


def test_sigkill_leaves_no_process_and_a_record_that_opens(rig, stubborn_child):
    process = rig.start(*PLAIN)
    child = stubborn_child()
    process.kill()
    process.communicate()
    wait_for(lambda: is_gone(child), seconds=30)
    assert rig.report()["status"] == "cancelled"


def test_eight_jobs_at_once_each_get_their_own_result(fresh, checkout, tmp_path):
    processes = {}
    for index in range(8):
        source = tmp_path / f"source-{index % 4}"
        if index < 4:
            subprocess.run(["cp", "-a", checkout, source], check=True)
            write(source, {"csrc/includes/base.h": f"#define BASE {index}00\n"})
        # The two jobs of each source differ: one also runs tests.
        job = PLAIN if index >= 4 else ("mini_ops",)
        processes[index] = fresh.start(*job, "--ops", "beta", "--source", source)
    for index, process in processes.items():
        assert f"beta: {index % 4 * 100 + 5}\n" in fresh.finish(process).green().output


def test_no_token_reaches_a_log_a_record_or_a_report(rig, checkout, tmp_path):
    test = (
        "import os\ndef test_leak():\n    print(dict(os.environ))\n    assert os.environ['HF_TOKEN'] == ''\n"
    )
    write(checkout, {"tests/unit/test_leak.py": test})
    secrets = {"HF_TOKEN": "hf_s3cretvalue", "PIP_INDEX_URL": "http://me:s3cretword@127.0.0.1:9/simple"}
    secrets["DSCI_REMOTE_CACHE"] = f"file:{tmp_path} @bearer-token=s3cretbearer"
    result = rig.run(*PLAIN, **secrets).red()
    files = [path.read_text(errors="replace") for path in result.folder.rglob("*") if path.is_file()]
    assert "***" in result.output and not any("s3cret" in text for text in (result.output, *files))


def test_a_full_disk_gives_a_message_and_earlier_runs_still_open(rig, checkout):
    earlier = rig.run("mini_ops", "--ops", "beta").green()
    (checkout / "big.bin").write_bytes(bytes(1 << 20))
    # A limit on the size of files makes writes fail as a full disk does.
    command = ["sh", "-c", 'ulimit -f 200; exec "$@"', "sh", PROGRAMS / "nox", "-f", PROJECT / "noxfile.py"]
    done = subprocess.run(
        [*command, "-s", "mini_ops"], cwd=checkout, env=rig.environment(), capture_output=True, text=True
    )
    assert (
        done.returncode == 1
        and "File too large" in done.stdout
        and "Traceback" not in done.stdout + done.stderr
    )
    assert rig.report("--run", earlier.folder)["status"] == "passed"


def test_a_disk_that_really_fills_up_names_the_cure(fresh, checkout):
    private = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run([*private, "true"], capture_output=True).returncode:
        pytest.skip("this user cannot mount a small disk")
    (checkout / "big.bin").write_bytes(bytes(1 << 20))
    fresh.home.mkdir()
    small_disk = ["sh", "-c", 'mount -t tmpfs -o size=512k small "$DSCI_HOME" && exec "$@"', "sh"]
    command = [*private, *small_disk, PROGRAMS / "dsci", "run", "mini_ops"]
    done = subprocess.run(command, cwd=checkout, env=fresh.environment(), capture_output=True, text=True)
    assert done.returncode == 1 and "Free some space" in done.stderr, done.stdout + done.stderr
    assert "Traceback" not in done.stdout + done.stderr
