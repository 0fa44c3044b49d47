import shutil

import pytest
from support.repositories import write
from support.rig import PROGRAMS, Rig, program

from dsci.catalog import all_jobs


@pytest.fixture
def bare(tmp_path):
    """The real jobs, on a machine with only git and g++."""
    (tmp_path / "bin").mkdir()
    for name in ("git", "c++", "bash"):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    return Rig(tmp_path / "home", tmp_path, {"PATH": tmp_path / "bin", "HOME": tmp_path})


@pytest.mark.parametrize(
    ("job", "missing"),
    [
        ("nv_a6000", ["NVIDIA GPU"]),
        ("nv_megatron", ["NVIDIA GPU", "make"]),
        ("ascend_npu", ["Ascend NPU"]),
        ("aws_torch_latest_full", ["NVIDIA GPU", "git-lfs", "pdsh"]),
    ],
)
def test_all_that_is_missing_is_listed_before_any_install(bare, job, missing):
    result = bare.run(job, CI="true").red()
    assert all(item in result.cause["message"] for item in missing) and len(result.record["steps"]) == 1
    shown = bare.dsci("doctor", GIT_ALLOW_PROTOCOL="file").stdout.partition(job)[2]
    assert shown.split()[:2] == ["not", "ready"] and all(item in shown for item in missing)


def test_a_missing_compiler_says_what_to_install(bare, tmp_path):
    (tmp_path / "bin" / "c++").unlink()
    assert "apt install g++" in bare.run("precompile_ops").red().cause["cure"]


def test_the_npu_toolkits_variables_come_from_the_shells_profile(bare, tmp_path):
    table = "| npu-smi 23.0.6   Version: 23.0.6 |\n| 4     910B3    | OK     | 95.3  41 |"
    program(tmp_path / "cann", "npu-smi", f"echo '{table}'")
    write(tmp_path, {".bashrc": f"export PATH=$PATH:{tmp_path / 'cann'}\n"})
    hardware = bare.run("ascend_npu", "--offline").red().record["hardware"]
    assert [npu["name"] for npu in hardware["npus"]] == ["910B3"] and hardware["driver"] == "23.0.6"


@pytest.mark.parametrize(
    ("job", "stack"), [(job.name, stack.name) for job in all_jobs() for stack in job.stacks]
)
def test_a_dry_run_needs_nothing_and_leaves_nothing(bare, job, stack):
    result = bare.run(job, "--dry-run", "--stack", stack, PATH=PROGRAMS)
    assert result.status == 0 and "==> environment" in result.output and not bare.home.exists()


def test_architectures_may_be_spelt_in_several_ways(bare):
    spellings = ("8.0,9.0", "8.0;9.0", "8.0 9.0", "sm_80,sm_90")
    (plan,) = {bare.dsci("run", "precompile_ops", "--dry-run", "--arch", text).stdout for text in spellings}
    assert "TORCH_CUDA_ARCH_LIST=8.0;9.0\n" in plan


@pytest.mark.parametrize(
    "command", ["run precompile_ops --source", "run precompile_ops --wheelhouse", "report --run"]
)
def test_a_tilde_without_its_slash_is_just_a_missing_folder(bare, command):
    done = bare.dsci(*command.split(), "~DeepSpeed")
    output = done.stdout + done.stderr
    assert done.returncode and "~DeepSpeed" in output and "Traceback" not in output


@pytest.mark.parametrize("ref", ["x; touch y", "$(id)", "--upload-pack=z", "a..b"])
def test_a_ref_that_is_not_one_is_refused(bare, ref):
    result = bare.run("nv_a6000", f"--mii-branch={ref}")
    assert result.status == 1 and "is not a git ref" in result.output and "Traceback" not in result.output


def test_stray_variables_change_nothing_and_are_named(rig, checkout, tmp_path):
    write(tmp_path, {"stray/deepspeed/__init__.py": "raise SystemExit"})
    names = ("HF_HOME", "HTTPS_PROXY", "SSL_CERT_DIR", "ASCEND_RT_VISIBLE_DEVICES", "PIP_TRUSTED_HOST")
    kept = dict.fromkeys(names, "/kept")
    test = f"import os\ndef test_it():\n    assert {kept}.items() <= os.environ.items() and 'TORCH_CUDA_ARCH_LIST' not in os.environ"
    write(checkout, {"tests/unit/test_variables.py": test})
    stray = {
        "DS_BUILD_ALPHA": 1,
        "TORCH_CUDA_ARCH_LIST": "9.0a",
        "PYTHONPATH": tmp_path / "stray",
        "PYTEST_ADDOPTS": "-k no",
    }
    result = rig.run("mini_tests", "--phase", "plain", **kept, **stray).green()
    assert result.phases["plain"]["tests"]["passed"] == 2 and all(name in result.notes for name in stray)
