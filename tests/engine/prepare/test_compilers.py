"""Reading what hosts, engines and schedulers say, and what people type for them."""

import os
import random
import shlex
import shutil
from pathlib import Path

import pytest
from support.rig import program

from dsci.accelerators.machine import probe_hardware
from dsci.accelerators.probes import NVIDIA_QUERY, NVIDIA_SLICES
from dsci.engine.prepare.compilers import compiler_name, compiler_variables, find_compiler

CARDS = "0, GPU-aa11, NVIDIA A100, 8.0, 40960, 550.1\n1, GPU-bb22, NVIDIA H100, 9.0, 81559, 550.1"
SLICES = """\
GPU 0: NVIDIA A100 (UUID: GPU-aa11)
  MIG 3g.20gb     Device  0: (UUID: MIG-cc33)
GPU 1: NVIDIA H100 (UUID: GPU-bb22)
  MIG 1g.10gb     Device  0: (UUID: MIG-dd44)
  MIG 1g.10gb     Device  1: (UUID: MIG-ee55)
"""


@pytest.mark.parametrize(
    ("visible", "capabilities"),
    [
        ("MIG-ee55", ["9.0"]),
        ("MIG-cc33", ["8.0"]),
        ("MIG-dd", ["9.0"]),
        ("MIG-GPU-bb22/7/0", ["9.0"]),
        ("MIG-ff66", []),
    ],
)
def test_a_mig_slice_counts_as_its_own_card(visible, capabilities):
    answers = {NVIDIA_QUERY: CARDS, NVIDIA_SLICES: SLICES}
    hardware = probe_hardware(answers.get, {"CUDA_VISIBLE_DEVICES": visible})
    assert [gpu.capability for gpu in hardware.gpus] == capabilities


def test_a_compiler_is_found_among_any_launchers_and_flags():
    rng = random.Random(17)
    for _ in range(200):
        compiler = rng.choice(["gcc", "g++-12", "/opt/my tools/clang++", "x86_64-conda-linux-gnu-c++"])
        before = rng.sample(
            ["ccache", "/usr/bin/sccache", "distcc", "env", "CCACHE_DIR=/x"], rng.randint(0, 2)
        )
        after = rng.sample(["-pthread", "-std=c++17", "-B", "/conda/compiler_compat"], rng.randint(0, 3))
        assert compiler_name(" " * rng.randint(0, 1) + shlex.join([*before, compiler, *after])) == compiler


def test_a_link_to_ccache_is_not_the_compiler(tmp_path):
    path = program(tmp_path, "ccache", "exit 1")
    (tmp_path / "g++").symlink_to("ccache")
    for name in ("g++", str(tmp_path / "g++")):
        assert find_compiler(name, {"PATH": path}) == shutil.which("g++")


def test_nvcc_is_given_cc_or_else_the_c_compiler_of_cxx(tmp_path):
    for name in ("gcc", "c++", "gcc-12", "g++-12", "gcc-11"):
        program(tmp_path, name, "")

    def given(**variables):
        chosen = compiler_variables({"PATH": str(tmp_path), **variables}, with_nvcc=True)
        return Path(chosen["CC"]).relative_to(tmp_path).name if "CC" in chosen else None

    assert given(CXX="ccache g++-12") == "gcc-12" and given(CXX="g++-12", CC="ccache gcc-11") == "gcc-11"
    program(tmp_path, "clang-14", "")
    for name in ("clang", "clang++"):
        (tmp_path / name).symlink_to("clang-14")
    assert given(CXX="clang++") == "clang"
    os.rename(tmp_path / "c++", tmp_path / "g++")
    (tmp_path / "c++").symlink_to("g++")
    assert given() is None
