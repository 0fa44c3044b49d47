"""A git checkout made from DeepSpeed's real sdist, and stand-ins for its companions."""

import shutil
from pathlib import Path

from dsci.catalog import find_job
from dsci.project.project import Project
from support.repositories import commit, git_settings, write

FIXTURES = Path(__file__).parents[1] / "fixtures"
# What the test tree needs, in place of the 150 packages of the real extras.
LIGHT_EXTRAS = {"dev": "pytest>=7.2.0,<8.4.0\npytest-forked\npytest-randomly\npytest-xdist\n", "inf": ""}
IMPORTS_DEEPSPEED = """
    import deepspeed
    import {package}

    def test_it_sees_the_deepspeed_under_test():
        assert deepspeed.__version__.startswith("0.20.4+") and {package}.__name__
"""
APEX_MODULE = """
    #include <Python.h>
    static PyModuleDef definition = {{PyModuleDef_HEAD_INIT, "{name}"}};
    PyMODINIT_FUNC PyInit_{name}() {{ return PyModule_Create(&definition); }}
"""
APEX_SETUP = """
    import os
    from setuptools import setup
    from torch.utils.cpp_extension import BuildExtension, CUDAExtension

    sources = {"apex_C": "apex_C.cpp", "amp_C": "amp_C.cu", "fused_layer_norm_cuda": "fused_layer_norm_cuda.cu"}
    wanted = os.environ.get("APEX_CPP_EXT") == os.environ.get("APEX_CUDA_EXT") == "1"
    modules = [CUDAExtension(name, [file]) for name, file in sources.items() if wanted]
    setup(name="apex", version="0.1", packages=["apex"], ext_modules=modules, cmdclass={"build_ext": BuildExtension})
"""


def make_checkout(sdist: Path, checkout: Path, light: bool):
    shutil.copytree(sdist, checkout)
    for link, target in (("accelerator", ".."), ("ops/csrc", "../.."), ("ops/op_builder", "../..")):
        shutil.rmtree(checkout / "deepspeed" / link)
        (checkout / "deepspeed" / link).symlink_to(Path(target, Path(link).name))
    shutil.rmtree(checkout / "deepspeed.egg-info")
    for name in ("build.txt", "PKG-INFO", "deepspeed/git_version_info_installed.py"):
        (checkout / name).unlink(missing_ok=True)
    shutil.copytree(FIXTURES / "upstream_like", checkout / "tests")
    for target in find_job("ascend_npu").phases[0].targets:
        # As in August 2026, when these two had moved.
        moved = f"v1/{target}" if target in ("accelerator", "moe/test_moe_tp.py") else target
        file = Path("tests/unit", moved if moved.endswith(".py") else f"{moved}/test_folder.py")
        write(
            checkout,
            {file: "def test_version():\n    import deepspeed\n\n    assert deepspeed.__version__\n"},
        )
        for package in list(file.parents)[:-2]:
            (checkout / package / "__init__.py").touch()
    extras = LIGHT_EXTRAS if light else {}
    return commit(checkout, {f"requirements/requirements-{name}.txt": text for name, text in extras.items()})


def make_companions(folder: Path):
    """Gives the variables that send git there instead of to GitHub."""
    commit(folder / "mii", _package("deepspeed-mii", "mii", "deepspeed>=0.15.0"))
    commit(folder / "megatron", _package("megatron-core", "megatron", "torch"))
    commit(folder / "cutlass", {"include/cutlass/cutlass.h": "", "CHANGELOG.md": "3.5.1\n"})
    files = ("apex_C.cpp", "amp_C.cu", "fused_layer_norm_cuda.cu")
    modules = {file: APEX_MODULE.format(name=Path(file).stem) for file in files}
    commit(folder / "apex", {"setup.py": APEX_SETUP, "apex/__init__.py": "", **modules})
    return companion_settings(folder)


def companion_settings(folder: Path):
    pins = Project.find(folder).pins.repositories
    return git_settings({f"url.{path.as_uri()}.insteadOf": pins[path.name].url for path in folder.iterdir()})


def _package(name, package, requirement):
    arguments = (
        f"packages=[{package!r}], install_requires=[{requirement!r}], extras_require={{'dev': ['pytest']}}"
    )
    return {
        "setup.py": f"from setuptools import setup\nsetup(name={name!r}, version='0.1', {arguments})\n",
        f"{package}/__init__.py": "",
        "tests/test_downstream.py": IMPORTS_DEEPSPEED.format(package=package),
    }
