"""Finding the real compiler behind what CC and CXX say."""

import os
import random
import shlex
import shutil
from pathlib import Path

from support.rig import program

from dsci.engine.prepare.compilers import compiler_name, compiler_variables, find_compiler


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
