"""Whatever can change an object must change its key."""

import os
import shutil
import sys

import pytest
from support.conda import conda_programs
from support.repositories import edit, write
from support.rig import FIXTURES, program

BETA = ("mini_ops", "--ops", "beta")


def test_flags_compilers_and_foreign_headers_are_in_the_key(rig, tmp_path):
    torch = shutil.copytree(FIXTURES / "small_torch", tmp_path / "torch")
    settings = {"SMALL_TORCH": torch, "DSCI_JOBS": 1}
    first = rig.run("mini_ops", **settings).green()
    assert sum(item["precompiled_header"] for item in first.record["compilations"]) == 4
    edit(torch / "torch/extension.h", "return 1", "return 2")
    assert "alpha: 148" in rig.run("mini_ops", **settings).green().output

    rig.run(*BETA).green()
    assert rig.run(*BETA, MINIATURE_FLAGS=f"-DT{os.getpid()}").compiled == ["beta.cpp"]
    program(tmp_path, "other-g++", f'# {tmp_path}\nexec g++ "$@"')
    assert rig.run(*BETA, CXX=tmp_path / "other-g++").green().compiled == ["beta.cpp"]


@pytest.mark.parametrize("folder", ["elsewhere", "."])
def test_a_new_header_beside_one_outside_the_include_path_counts(rig, checkout, folder):
    write(checkout, {f"{folder}/outer.h": '#include "base.h"\n'})
    edit(checkout / "csrc/beta.cpp", '"base.h"', f'"../{folder}/outer.h"')
    assert "beta: 105" in rig.run(*BETA).green().output
    write(checkout, {f"{folder}/base.h": "#define BASE 300\n"})
    assert "beta: 305" in rig.run(*BETA).green().output


@pytest.mark.parametrize("name", ["base.h", "inner/base.h"])
def test_a_new_header_in_a_subfolder_of_the_include_path_counts(rig, checkout, name):
    # As in DeepSpeed, the source's folder is beside the include path, not above it.
    source = checkout / "csrc/beta/beta.cpp"
    source.parent.mkdir()
    (checkout / "csrc/beta.cpp").rename(source)
    edit(checkout / "op_builder/all_ops.py", 'f"{self.NAME}*.cpp"', 'f"{self.NAME}/*.cpp"')
    edit(source, '"base.h"', '"sub/outer.h"')
    headers = {"sub/outer.h": f'#include "{name}"\n', name: "#define BASE 100\n"}
    write(checkout / "csrc/includes", headers)
    assert "beta: 105" in rig.run(*BETA).green().output
    write(checkout / "csrc/includes", {f"sub/{name}": "#define BASE 300\n"})
    assert "beta: 305" in rig.run(*BETA).green().output


def test_a_header_that_a_source_only_asks_about_counts(rig, checkout):
    probe = "#if __has_include(<extra/fast.h>)\n#define FAST 7\n#else\n#define FAST 5\n#endif\nMODULE"
    edit(checkout / "csrc/beta.cpp", "MODULE", probe)
    edit(checkout / "csrc/beta.cpp", "+ 5", "+ FAST")
    assert "beta: 105" in rig.run(*BETA).green().output
    write(checkout, {"csrc/first/extra/fast.h": ""})
    assert "beta: 107" in rig.run(*BETA).green().output


def test_another_assembler_counts(rig, tmp_path):
    rig.run(*BETA).green()
    script = f'[ "$1" = --version ] && exec echo "{tmp_path}"\nexec {shutil.which("as")} "$@"'
    program(tmp_path / "binutils", "as", script)
    assert rig.run(*BETA, COMPILER_PATH=tmp_path / "binutils").green().compiled == ["beta.cpp"]


def test_another_python_gets_objects_of_its_own(rig):
    rig.run(*BETA).green()
    other = "3.12.12" if sys.version_info[1] != 12 else "3.11.14"
    path = f"{conda_programs({'python': other})}{os.pathsep}{rig.variables['PATH']}"
    result = rig.run(*BETA, "--python", other[:4], PATH=path).green()
    assert result.record["toolchain"]["python"] == other and result.compiled == ["beta.cpp"]


def test_code_for_this_very_processor_is_not_shared_with_another(rig, tmp_path):
    native = {"MINIATURE_FLAGS": "-march=native"}
    rig.run(*BETA, **native).green()
    other = "import dsci.host.facts as hardware\nhardware.cpu_field = lambda name: 'another processor'\n"
    write(tmp_path, {"machine/sitecustomize.py": other})
    assert rig.run(*BETA, PYTHONPATH=tmp_path / "machine", **native).green().compiled
