"""A torch for a CUDA that no machine has. Only its version file matters to these steps."""

import shutil

from support.repositories import write
from support.rig import program
from support.wheels import make_wheel

from dsci.host.files import file_sha256


def test_an_nvcc_of_another_major_version_fails_before_compiling(fresh, shared, tmp_path):
    files = {"torch/__init__.py": "", "torch/version.py": "cuda = '99.1'"}
    wheelhouse = shutil.copytree(shared / "wheelhouse", tmp_path / "wheels, more")
    wheel = make_wheel(wheelhouse, "torch", "2.10.0", files=files)
    pins = shutil.copytree(shared / "requirements", tmp_path / "pins")
    with (pins / "stacks/mini.txt").open("a") as lock:
        lock.write(f"torch==2.10.0 --hash=sha256:{file_sha256(wheel)}\n")
    job = (fresh.variables["DSCI_SESSIONS"] / "mini_ops.py").read_text()
    write(tmp_path, {"jobs/mini_ops.py": job.replace("Build(all", 'Build(target="cuda", all')})
    program(tmp_path / "cuda/bin", "nvcc", "echo 'Cuda compilation tools, release 11.8, V11.8.89'")
    (tmp_path / "cuda/nvvm").mkdir()

    settings = {"DSCI_SESSIONS": tmp_path / "jobs", "DSCI_REQUIREMENTS": pins, "CUDA_HOME": tmp_path / "cuda"}
    result = fresh.run("mini_ops", "--wheelhouse", wheelhouse, **settings).red()
    assert "CUDA 99.1" in result.cause["message"] and "is CUDA 11.8" in result.cause["message"]
    assert result.cause["step"] == "toolchain" and not result.record["compilations"]
