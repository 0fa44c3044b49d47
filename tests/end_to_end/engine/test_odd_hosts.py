"""Machines that are set up otherwise than a runner."""

import os
import resource
import shutil
import subprocess
import sys

from support.repositories import write
from support.rig import PROGRAMS, PROJECT, Rig, program

from dsci.store.home import LONGEST_PATH

# As in DeepSpeed's tests/unit/common.py and its shm.cpp.
HARNESS = """
    import os
    def get_master_port(base_port=29500, port_range_size=1000):
        return str(base_port + port_range_size * int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]))
"""
LITTERING_TEST = """
    import multiprocessing, os, pathlib, tempfile
    from ranks import on_ranks
    from unit.common import get_master_port

    def rank(_):
        pass

    def test_ranks():
        on_ranks(rank, 1)
        buffer = f"deepspeed_allreduce_buffer_{os.getuid()}_127.0.0.1_{get_master_port()}_0"
        pathlib.Path("/dev/shm", buffer).touch()
        lock = multiprocessing.get_context("spawn").Lock()
        semaphore = "sem." + lock._semlock.name[1:]
        # No tracker knows this one, as when a test is killed.
        pathlib.Path("/dev/shm", semaphore + "-leaked").touch()
        pathlib.Path(tempfile.gettempdir(), "made").write_text(f"{buffer} {semaphore}-leaked")
"""
# It also changes a header's ctime while it compiles, as a virtualenv that is made meanwhile does.
GERMAN = r"""
    case " $* " in *" -c "*) sleep 0.1; chmod u+r csrc/includes/*.h;; esac
    if [ "$LC_ALL" = C ]; then exec g++ "$@"; fi
    case " $* " in *" -v "*) g++ "$@" 2>&1 | sed 's/^gcc version/gcc-Version/'; exit;; esac
    exec g++ "$@"
"""


def test_a_long_tmpdir_and_an_odd_file_name_give_a_normal_run_that_leaves_no_shared_memory(
    rig, checkout, tmp_path
):
    temporary = tmp_path / ("t" * 90)
    temporary.mkdir()
    write(
        checkout,
        {
            "tests/unit/common.py": HARNESS,
            "tests/unit/__init__.py": "",
            "tests/unit/test_litter.py": LITTERING_TEST,
        },
    )
    (checkout / os.fsdecode(b"csrc/caf\xe9.h")).touch()
    result = rig.run("mini_tests", "--phase", "parallel", TMPDIR=temporary).green()
    assert result.phases["parallel"]["tests"]["passed"] == 2
    buffer, semaphore = (temporary / "made").read_text().split()
    assert not buffer.endswith("500_0") and semaphore.startswith("sem.dsci-")
    assert not {buffer, semaphore} & set(os.listdir("/dev/shm"))


def test_a_checkout_and_a_test_file_whose_names_are_not_utf_8_get_their_verdict(rig, checkout, tmp_path):
    (checkout / os.fsdecode(b"tests/unit/test_caf\xe9.py")).write_text("def test_it():\n    assert 1 == 2\n")
    rig.cwd = checkout.rename(tmp_path / os.fsdecode(b"d\xe9p\xf4t"))
    result = rig.run("mini_tests", "--phase", "plain").red()
    assert result.phases["plain"]["tests"] == {"passed": 1, "failed": 1, "skipped": 0, "flaky": 0}
    assert "test_caf?.py::test_it" in result.output and not result.record["causes"]


def test_a_german_compiler_and_launchers_in_cc_and_cxx_change_nothing(rig, tmp_path):
    program(tmp_path, "g++-de", GERMAN)
    compiler = tmp_path / "g++-de"
    english = rig.run("mini_ops", "--ops", "beta", CXX=compiler, LC_ALL="C").green()
    for wheels in rig.home.glob("workspaces/mini_ops-*/wheels"):
        shutil.rmtree(wheels)
    german = rig.run(
        "mini_ops", "--ops", "beta", CXX=f"ccache {compiler} -pthread", CC="sccache gcc", LC_ALL="C.UTF-8"
    ).green()
    assert english.compiled and not german.compiled
    assert (
        german.record["toolchain"] == english.record["toolchain"]
        and "gcc version" in german.record["toolchain"]["c++"]
    )


def test_a_lock_in_utf_16_is_named(rig, shared, tmp_path):
    pins = shutil.copytree(shared / "requirements", tmp_path / "pins")
    lock = pins / "stacks/mini.txt"
    lock.write_text(lock.read_text(), encoding="utf-16")
    result = rig.run("mini_ops", DSCI_REQUIREMENTS=pins).red()
    assert (
        str(lock) in result.cause["message"]
        and str(lock) in rig.dsci("doctor", DSCI_REQUIREMENTS=pins).stdout
    )


def test_a_home_that_cannot_be_written_is_named(rig):
    # Not even root can write there.
    result = rig.run("mini_ops", DSCI_HOME="/proc/sys/kernel/dsci")
    assert result.status == 1 and "DSCI_HOME (/proc/sys/kernel/dsci) is" in result.output


def test_the_longest_home_works(fresh):
    fresh.home /= "h" * (LONGEST_PATH - len(str(fresh.home)) - 1)
    assert fresh.run("mini_ops", "--ops", "beta").green().compiled


def test_a_low_limit_of_open_files_is_raised_or_refused_with_a_finished_record(tmp_path):
    def limited(hard, *command):
        done = subprocess.run(
            command,
            cwd=tmp_path,
            env=Rig(tmp_path / "home", tmp_path, {}).environment(GIT_ALLOW_PROTOCOL="file"),
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (30, hard)),
            capture_output=True,
            text=True,
        )
        return done.stdout + done.stderr

    said = limited(30, PROGRAMS / "nox", "-f", PROJECT / "noxfile.py", "-s", "formatting", "--", "--offline")
    (record,) = tmp_path.glob("home/runs/*/record.json")
    assert "only 30 open files" in said and "Traceback" not in said and '"running"' not in record.read_text()
    assert "only 30 open files" in limited(30, PROGRAMS / "dsci", "doctor")
    raising = "from dsci.host.capacity import *; allow_open_files(1024); print(resource.getrlimit(resource.RLIMIT_NOFILE))"
    assert limited(500, sys.executable, "-c", raising) == "(500, 500)\n"
