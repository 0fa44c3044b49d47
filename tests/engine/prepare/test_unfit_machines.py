"""What stops a job on this machine must show in `doctor` too."""

import os
import re
import resource
import shutil
import tempfile
from pathlib import Path

import pytest
from support.repositories import write
from support.rig import FIXTURES, program

from dsci.engine.core.log import Log
from dsci.engine.core.plan import make_plan
from dsci.engine.core.shell import open_shell
from dsci.engine.prepare import needs
from dsci.engine.prepare.machine import CheckMachine
from dsci.engine.prepare.toolchain.cuda import choose_toolkit
from dsci.maintenance.doctor import diagnose
from dsci.model.errors import Failure
from dsci.model.options import parse_options
from dsci.project.project import Project
from dsci.store.home import Home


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


@pytest.mark.parametrize(
    "name", ["a:b", "new\nline", os.fsdecode(b"caf\xe9"), "a-file/home", "loop", "d" * 200]
)
def test_an_unfit_home_is_named(here, tmp_path, monkeypatch, name):
    (tmp_path / "a-file").touch()
    (tmp_path / "loop").symlink_to("loop")
    monkeypatch.setenv("DSCI_HOME", str(tmp_path / name))
    with pytest.raises(Failure, match="DSCI_HOME"):
        Home.locate().check()
    assert re.search("not ready.*Set DSCI_HOME", doctor_on(here, "formatting"), re.DOTALL)


def test_a_home_that_a_shell_would_misread_stops_only_jobs_with_tests(here, tmp_path, monkeypatch):
    monkeypatch.setenv("DSCI_HOME", str(tmp_path / "cache (old)"))
    assert "DSCI_HOME has ( ) in its path" in refusal_of(here, "cpu_torch_latest")
    assert "DSCI_HOME" in doctor_on(here, "cpu_torch_latest")
    assert "DSCI_HOME" not in doctor_on(Project.find(tmp_path), "formatting")


@pytest.mark.parametrize("name", ["downloads", "runs/.locks"])
def test_a_file_or_a_broken_link_in_place_of_a_folder_of_the_home_is_named(here, tmp_path, name):
    place = tmp_path / "home" / name
    place.parent.mkdir(parents=True)
    place.symlink_to(tmp_path / "target")
    assert f"{place} is a link that leads nowhere" in doctor_on(here, "formatting")
    (tmp_path / "target").touch(0o755)
    with pytest.raises(Failure, match=f"{place} is a file"):
        Home.locate().check()


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [("DSCI_JOBS", "many", "DSCI_JOBS is"), ("UV_CACHE_DIR", "x" * 300, "too long")],
)
def test_doctor_sees_a_variable_that_would_stop_a_run(here, monkeypatch, name, value, words):
    monkeypatch.setenv(name, value if name == "DSCI_JOBS" else f"{here.typed_in}/{value}")
    assert words in doctor_on(here, "precompile_ops")


def test_doctor_sees_too_little_room_and_a_limit_on_files(here, monkeypatch):
    facts = list(os.statvfs("/"))
    facts[3] = facts[4] = (100 << 20) // facts[1]
    monkeypatch.setattr("os.statvfs", lambda _: os.statvfs_result(facts))
    assert "too little room" in doctor_on(here, "cpu_torch_latest")
    monkeypatch.setattr(resource, "getrlimit", lambda _: (1 << 20, 1 << 20))
    assert "ulimit -f" in doctor_on(here, "cpu_torch_latest")


def test_the_current_folder_is_not_taken_for_temporary_files(here, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    for said in (refusal_of(here, "formatting"), doctor_on(here, "formatting")):
        assert "Set TMPDIR" in said


def test_doctor_sees_a_checkout_that_git_cannot_read_and_tells_each_obstacle_once(here, tmp_path):
    checkout = shutil.copytree(FIXTURES / "miniature", tmp_path / "checkout", symlinks=True)
    write(checkout, {".git": "gitdir: /gone"})
    said = "\n".join(diagnose(Project.find(checkout)))
    assert said.count("not a git repository: /gone") == 1 and said.count("not ready (1") == len(here.jobs)
