"""`--torch cpu`, with PyTorch's index on loopback."""

import shutil

from support.folder_server import serving
from support.rig import Rig
from support.wheels import make_wheel

from dsci.host.files import file_sha256


def test_only_torch_leaves_its_pin_and_its_cuda_libraries_go(fresh, shared, tmp_path):
    pins = shutil.copytree(shared / "requirements", tmp_path / "pins")
    with (pins / "stacks/mini.txt").open("a") as lock:
        for name in ("torch==2.14.0", "nvidia-cublas==13.1", "triton==3.8.0"):
            lock.write(f"{name} --hash=sha256:{'0' * 64}\n")
    index = tmp_path / "index"
    for name in ("torch", "packaging"):
        (index / name).mkdir(parents=True)
    # The real index has old copies of other packages too.
    make_wheel(index / "packaging", "packaging", "19.0")
    files = {"torch/__init__.py": "", "torch/version.py": "cuda = None"}
    make_wheel(index / "torch", "torch", "2.15.0+cpu", files=files)
    with serving(index) as address:
        settings = {
            "DSCI_REQUIREMENTS": pins,
            "DSCI_CPU_TORCH_INDEX": address,
            "UV_DEFAULT_INDEX": address + "/none",
        }
        rig = Rig(fresh.home, fresh.cwd, fresh.variables | settings, ("--wheelhouse", shared / "wheelhouse"))
        job = ("mini_tests", "--accelerator", "cpu", "--torch", "cpu", "--phase", "plain", "--install-only")
        cause = rig.run(*job).red().cause
        assert "torch==2.14.0+cpu" in cause["message"] and "DSCI_CPU_TORCH_INDEX" in cause["cure"]

        wheel = make_wheel(index / "torch", "torch", "2.14.0+cpu", files=files)
        link = f'<a href="{wheel.name}#sha256={file_sha256(wheel)}">{wheel.name}</a>'
        (index / "torch/index.html").write_text(link)
        record = rig.run(*job).green().record
    packages = record["packages"]
    assert packages["torch"] == "2.14.0+cpu" and packages["packaging"] != "19.0"
    assert not {"nvidia-cublas", "triton"} & packages.keys()
    assert file_sha256(wheel) in next(fresh.home.glob("workspaces/*/lock-cpu-*")).read_text()
    assert "--torch cpu" in " ".join(record["repeat"])
