"""Machines that are set up otherwise than a runner. What stops a job must show in `doctor` too."""

import os
import re
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.repositories import write
from support.rig import PROGRAMS, PROJECT, Rig, program

from dsci.engine.core.log import Log
from dsci.engine.core.plan import make_plan
from dsci.engine.core.shell import open_shell
from dsci.engine.prepare import needs
from dsci.engine.prepare.machine import CheckMachine
from dsci.engine.prepare.toolchain.cuda import choose_toolkit
from dsci.host import shared_memory
from dsci.host.shared_memory import own_share
from dsci.maintenance.doctor import diagnose
from dsci.model.errors import Failure
from dsci.model.options import parse_options
from dsci.project.project import Project
from dsci.store.home import LONGEST_PATH, Home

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


@pytest.fixture
def here(tmp_path, monkeypatch):
    """The packaged jobs, in this process."""
    monkeypatch.setenv("DSCI_HOME", str(tmp_path / "home"))
    for name in ("CC", "CXX", "CUDA_HOME", "CUDA_VISIBLE_DEVICES", "DSCI_SESSIONS", "DSCI_REQUIREMENTS"):
        monkeypatch.delenv(name, raising=False)
    return Project.find(tmp_path)


def plan_of(project, job, *options):
    found = project.job(job)
    return make_plan(found, parse_options(found, options), project.typed_in, project)


def refusal_of(project, job, *options):
    with open_shell(Log(Path("/"))) as shell, pytest.raises(Failure) as refused:
        CheckMachine(plan_of(project, job, *options), shell).perform()
    return str(refused.value)


def doctor_on(project, job):
    """What `doctor` says of one job, with the others left out to save time."""
    project.__dict__["job_files"] = {Path(job): project.job(job)}
    return "\n".join(diagnose(project)).partition("\nJobs\n")[2]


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


def test_two_runs_share_no_name_and_remove_only_their_own(tmp_path):
    def buffer(variables, worker):
        port = 29500 + 1000 * worker + int(variables["DSCI_PORT_OFFSET"])
        return f"deepspeed_allreduce_buffer_{os.getuid()}_127.0.0.1_{port}_1"

    def leave(variables):
        names = {buffer(variables, 0), buffer(variables, 7), f"sem.{variables['DSCI_SEMAPHORE_PREFIX']}mp-x"}
        write(tmp_path, dict.fromkeys(names, ""))
        return names

    by_hand = leave({"DSCI_PORT_OFFSET": 0, "DSCI_SEMAPHORE_PREFIX": ""})
    with own_share(tmp_path) as first:
        of_first = leave(first)
        with own_share(tmp_path) as second:
            of_second = leave(second)
        left = set(os.listdir(tmp_path))
        assert of_first <= left and not of_second & (left | by_hand)
    assert set(os.listdir(tmp_path)) == by_hand
    # Another program's, on a port of the first's. They would be the first's own only beside its lease.
    leave(first)
    with own_share(tmp_path) as third, own_share(tmp_path / "absent") as none:
        assert third != first and not none
    assert of_first <= set(os.listdir(tmp_path))


def test_what_a_killed_run_left_is_removed_and_a_container_gets_other_ports(tmp_path, monkeypatch):
    # Beyond the offsets of real runs, which other tests start meanwhile.
    monkeypatch.setattr(shared_memory, "_OFFSETS", (40, 60))
    host, container = tmp_path / "host", tmp_path / "container"
    container.mkdir()
    write(host, {f"dsci-{os.getuid()}-40-lease": "", f"sem.dsci-{os.getuid()}-40-mp-x": ""})
    with own_share(host) as first, own_share(container) as second:
        assert (first["DSCI_PORT_OFFSET"], second["DSCI_PORT_OFFSET"]) == ("40", "60")
        assert not list(host.glob("sem.*"))


def test_missing_headers_and_a_missing_torch_of_the_image_are_seen(here, tmp_path, monkeypatch):
    monkeypatch.setattr(needs.sysconfig, "get_path", lambda _: str(tmp_path))
    for said in (refusal_of(here, "precompile_ops"), doctor_on(here, "precompile_ops")):
        assert "python3-dev" in said
    program(tmp_path / "bin", "nvidia-smi", "echo '0, GPU-1, NVIDIA H100, 9.0, 81559, 580.1'")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    assert "no python3 on PATH has one" in doctor_on(Project.find(tmp_path), "nv_flash_attn")


def test_too_little_shared_memory_is_refused_at_once(here, monkeypatch):
    monkeypatch.setattr(needs, "free_shared_memory_mib", lambda: 64)
    assert "--shm-size 2G" in refusal_of(here, "nv_megatron", "--accelerator", "cpu")
    assert re.search("not ready.*/dev/shm has 64 MiB free", doctor_on(here, "cpu_torch_latest"), re.DOTALL)
    monkeypatch.setattr(needs, "free_shared_memory_mib", lambda: 300)
    assert "/dev/shm" not in doctor_on(here, "cpu_torch_latest")
    assert "/dev/shm has 300 MiB" in refusal_of(here, "cpu_torch_latest", "--ranks", "8")


def test_a_probe_that_fails_is_quoted(here, tmp_path, monkeypatch):
    words = 'Field "compute_cap" is not a valid field to query.'
    monkeypatch.setenv("PATH", program(tmp_path / "bin", "nvidia-smi", f"echo '{words}'; exit 2"))
    for said in (refusal_of(here, "nv_a6000"), doctor_on(here, "nv_a6000")):
        assert words in said and "There is no NVIDIA GPU" not in said


def test_nvcc_gets_the_compiler_that_was_asked_for_and_refuses_one_that_is_too_new(
    here, tmp_path, monkeypatch
):
    toolkit = tmp_path / "cuda"
    answers = (
        "echo 'Cuda compilation tools, release 12.8, V12.8.93'; echo sm_70 sm_75 sm_80 sm_86 sm_89 sm_90"
    )
    for name in ("nvcc", "cuobjdump"):
        program(toolkit / "bin", name, answers)
    check = (
        "#if __GNUC__ > 98\n#error -- unsupported GNU version! Too new! The nvcc flag overrides it.\n#endif\n"
    )
    headers = ("nvvm/file", "include/cuda_runtime.h", "include/cublas_v2.h", "include/curand.h")
    write(toolkit, {**dict.fromkeys(headers, ""), "include/crt/host_config.h": check})
    usual = os.path.realpath(shutil.which("g++"))
    for name in ("gcc", "c++"):
        path = program(tmp_path / "new", name, f'exec {usual} -U__GNUC__ -D__GNUC__=99 "$@"')
    monkeypatch.setenv("PATH", path)
    monkeypatch.setenv("CUDA_HOME", str(toolkit))

    def choose():
        with open_shell(Log(Path("/")), offline=True) as shell:
            return choose_toolkit(plan_of(here, "precompile_ops", "--offline"), shell, "12.8", ("8.0",))

    with pytest.raises(Failure, match=r"refuses \S+/new/c\+\+: unsupported GNU version! Too new.*\n.*CXX=g"):
        choose()
    assert re.search(r"not ready.*refuses \S+/new/c\+\+.*CXX=g", doctor_on(here, "precompile_ops"), re.DOTALL)
    monkeypatch.setenv("CXX", usual)
    assert choose().home == toolkit and doctor_on(here, "precompile_ops").split() == [
        "precompile_ops",
        "ready",
    ]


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


@pytest.mark.parametrize("name", ["a:b", "new\nline", os.fsdecode(b"caf\xe9"), "a-file/home", "d" * 200])
def test_an_unfit_home_is_named(here, tmp_path, monkeypatch, name):
    (tmp_path / "a-file").touch()
    monkeypatch.setenv("DSCI_HOME", str(tmp_path / name))
    with pytest.raises(Failure, match="DSCI_HOME"):
        Home.locate().check()
    assert re.search("not ready.*Set DSCI_HOME", doctor_on(here, "formatting"), re.DOTALL)


def test_a_home_that_a_shell_would_misread_stops_only_jobs_with_tests(here, tmp_path, monkeypatch):
    monkeypatch.setenv("DSCI_HOME", str(tmp_path / "cache (old)"))
    assert "DSCI_HOME has ( ) in its path" in refusal_of(here, "cpu_torch_latest")
    assert "DSCI_HOME" in doctor_on(here, "cpu_torch_latest")
    assert "DSCI_HOME" not in doctor_on(Project.find(tmp_path), "formatting")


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
            env=Rig(tmp_path / "home", tmp_path, {}).environment(),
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
