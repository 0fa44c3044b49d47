"""The real torch, the real DeepSpeed sdist and the real CUDA compiler."""

import os
import re
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from support.patched_names import missing_names
from support.repositories import commit, edit, write
from support.rig import PROJECT, Result, Rig, program
from support.upstream import make_checkout, make_companions

from dsci.payload.dsci_payload.patches import PATCHES

pytestmark = pytest.mark.torch

SLICE = ("precompile_ops", "--ops", "fused_adam,cpu_adam", "--arch", "8.0")


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")
    home = Path(os.environ.get("DSCI_TEST_HOME") or folder / "home")
    return Rig(home, folder, make_companions(folder / "companions"))


@pytest.fixture(scope="module")
def built(rig):
    return rig.run(*SLICE)


@pytest.fixture(scope="module")
def checkout(rig, built):
    make_checkout(
        next(rig.home.glob("sources/deepspeed-0.20.4-*/deepspeed-0.20.4")), rig.cwd / "ds", light=True
    )
    return rig.cwd / "ds"


@pytest.fixture(scope="module")
def rehearse(rig, built, checkout):
    """Runs a job with `--torch host`, from a Python that sees the torch which the build installed."""
    venv.create(rig.cwd / "host", symlinks=True)
    torch = next(
        rig.home.glob(
            f"workspaces/precompile_ops-current-py3.{sys.version_info[1]}-0/venv/lib/*/site-packages"
        )
    )
    folders = [PROJECT / "src", *(path for path in sys.path if path.endswith("site-packages")), torch]
    write(next((rig.cwd / "host").glob("lib/*/site-packages")), {"host.pth": "\n".join(map(str, folders))})
    (rig.cwd / "host/bin/uv").symlink_to(Path(sys.executable).with_name("uv"))

    def run(job, *options) -> Result:
        nox = [rig.cwd / "host/bin/python", "-m", "nox", "-f", PROJECT / "noxfile.py", "-s", job, "--"]
        command = [*nox, "--torch", "host", "--accelerator", "cpu", "--verbose", *options]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return rig.finish(subprocess.Popen(command, cwd=checkout, env=rig.environment(), **pipes))

    return run


def test_a_cuda_op_and_a_cpu_op_build_and_verify(built):
    ops = {op["name"]: op for op in built.green().record["ops"]}
    assert ops["fused_adam"]["architectures"] == ["8.0"] and "of torch" in ops["cpu_adam"]["numeric"]
    assert (built.folder / built.record["wheel"]).is_file()


def test_torch_and_deepspeed_have_every_patched_name_and_use_the_patches(rig, built, checkout):
    names = [name for name in PATCHES if name.startswith(("torch.", "op_builder.", "cpuinfo:"))]
    python = rig.home / f"workspaces/precompile_ops-current-py3.{sys.version_info[1]}-0/venv/bin/python"
    assert missing_names(python, names, checkout, PYTHONDONTWRITEBYTECODE="1") == []
    assert "is missing" not in built.notes and "no compile command" not in built.notes


def test_an_error_for_one_architecture_is_not_hidden_by_the_cache(rig, checkout):
    source = checkout / "csrc/adam/multi_tensor_adam.cu"
    original = source.read_text()
    source.write_text(f"#if __CUDA_ARCH__ == 800\nint broken(;\n#endif\n{original}")
    result = rig.run(*SLICE, "--source", checkout)
    source.write_text(original)
    assert (result.red().cause["file"], result.cause["line"]) == ("csrc/adam/multi_tensor_adam.cu", 2)
    assert result.compiled == []


def test_a_toolkit_of_another_minor_version_is_accepted_and_gets_no_cached_object(rig, checkout, tmp_path):
    pinned = next(rig.home.glob("toolchains/cuda-*/cuda"))
    nvcc = f"""case "$*" in
        -V | --version) echo 'Cuda compilation tools, release 12.99, V12.99.1' ;;
        *" -c "*) echo 'error: the other nvcc was started'; exit 1 ;;
        *) exec '{pinned}/bin/nvcc' "$@" ;;
    esac"""
    program(tmp_path / "bin", "nvcc", nvcc)
    (tmp_path / "nvvm").mkdir()
    for name in ("include", "lib64", "bin/cuobjdump"):
        (tmp_path / name).symlink_to(pinned / name)
    # Releases up to 0.18.9 accept only the minor versions that they know.
    builder = checkout / "op_builder/builder.py"
    original = builder.read_text()
    edit(builder, "if cuda_major == torch_cuda_major:", "if False:")
    options = ("--ops", "fused_adam", "--arch", "8.0", "--source", checkout)
    result = rig.run("precompile_ops", *options, CUDA_HOME=tmp_path, DSCI_JOBS=1)
    builder.write_text(original)
    assert result.red().record["toolchain"]["nvcc"] == "12.99.1"
    assert "the other nvcc was started" in result.output


def test_a_wrong_optimizer_and_a_lost_architecture_fail_verification(rig, checkout):
    changes = {
        "deepspeed/ops/adam/cpu_adam.py": ("group['lr']", "2 * group['lr']"),
        "op_builder/builder.py": ("os.environ.get('TORCH_CUDA_ARCH_LIST', '')", "'8.0'"),
    }
    originals = {name: (checkout / name).read_text() for name in changes}
    write(checkout, {name: originals[name].replace(*change) for name, change in changes.items()})
    result = rig.run(*SLICE, "--arch", "9.0", "--source", checkout)
    write(checkout, originals)
    problems = {op["name"]: op["problems"][0] for op in result.red().record["ops"]}
    assert "differs from torch's" in problems["cpu_adam"] and "no code for 9.0" in problems["fused_adam"]


@pytest.mark.parametrize(
    ("job", "options", "phases"),
    [
        ("nv_a6000", ["--latest", "mii"], ["inference_v2", "inference_v2_ops", "mii"]),
        ("ascend_npu", [], ["unit"]),
        (
            "aws_torch_latest_full",
            ["--latest", "cutlass", "--jit-ops", "none", "--", "-k", "tree"],
            ["parallel", "sequential"],
        ),
        (
            "cpu_torch_latest",
            ["--jit-ops", "cpu_adam", "--", "-k", "adam or two_ranks"],
            ["parallel", "sequential"],
        ),
    ],
)
def test_a_job_runs_end_to_end(rehearse, job, options, phases):
    result = rehearse(job, *options).green()
    assert [name for name, phase in result.phases.items() if phase["tests"]["passed"]] == phases


def test_a_jit_op_is_not_built_again_by_the_tests_or_by_the_next_run(rig, rehearse):
    def built_at():
        options = ("--jit-ops", "cpu_adam", "--phase", "parallel", "--", "unit/ops", "-n", "0")
        assert rehearse("cpu_torch_latest", *options).green().phases["parallel"]["tests"]["passed"] == 1
        (folder,) = rig.home.glob("workspaces/cpu_torch_latest-*-host-0/jit/*")
        (ready,) = folder.glob("ready-*")
        return (folder / "cpu_adam/cpu_adam.so").stat().st_mtime, ready.stat().st_mtime

    library, ready = built_at()
    assert library <= ready and built_at() == (library, ready)


def test_apex_is_built_once_and_never_cached_without_its_modules(rig, rehearse):
    # The stand-in for Megatron has no GPT to train.
    job = ("nv_megatron", "--latest", "apex,megatron", "--phase", "megatron")
    assert rehearse(*job).green().phases["megatron"]["tests"]["passed"] == 1
    assert "apex is already built" in rehearse(*job).green().output
    before = set(rig.home.glob("wheels/apex-*"))
    apex = rig.cwd / "companions/apex"
    commit(apex, {"setup.py": (apex / "setup.py").read_text().replace("if wanted", "if False")})
    assert "apex must have the modules" in rehearse(*job).red().cause["message"]
    assert set(rig.home.glob("wheels/apex-*")) == before


def test_forked_tests_share_a_forkserver_and_keep_their_own_output(rehearse):
    result = rehearse(
        "cpu_torch_latest",
        "--phase",
        "parallel",
        "--jit-ops",
        "none",
        "--",
        "unit/runtime/test_ranks.py",
        "-rP",
        "-n2",
    )
    assert result.green().phases["parallel"]["tests"]["passed"] == 4
    printed = re.findall(
        r"_ test_each\w+\[(\d)\] _+\n(?:.*\n){1,3}?server (\d+) for \S+\[(\d)\]", result.output
    )
    assert sorted((test, named) for test, _, named in printed) == [(turn, turn) for turn in "012"]
    assert len({server for _, server, _ in printed}) <= result.phases["parallel"]["workers"]


def test_a_jit_op_that_cannot_be_built_fails_by_name(rehearse):
    cause = rehearse("cpu_torch_latest", "--jit-ops", "quantizer").red().cause
    assert "cannot build the JIT op quantizer" in cause["message"]
