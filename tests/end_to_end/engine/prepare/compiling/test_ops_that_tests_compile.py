"""Ops that a test compiles itself, with the compiler that torch's loader would be given."""

from support.repositories import edit, write
from support.verdicts import PLAIN

LOADER = """
    import os, subprocess, sysconfig
    from pathlib import Path
    import pytest

    TREE = Path(__file__).parents[2]

    def value(root, op):
        folder = Path(os.environ["TORCH_EXTENSIONS_DIR"], op)
        folder.mkdir(exist_ok=True)
        source = root / "deepspeed/kernels/k.cpp"
        flags = [f"-DTORCH_EXTENSION_NAME={op}", f"-I{source.parent}"]
        subprocess.run([os.environ["CXX"], *flags, "-c", source, "-o", "k.o"], cwd=folder, check=True)
        subprocess.run([os.environ["CXX"], "k.o", "-o", "k"], cwd=folder, check=True)
        return subprocess.call([folder / "k"])

    def test_it():
        installed = Path(sysconfig.get_path("purelib"))
        assert (value(TREE, "first"), value(TREE, "second")) == (int(os.environ["VALUE"]),) * 2
        if os.environ["HEADER"] == "packaged":
            assert value(installed, "installed") == int(os.environ["VALUE"])
        else:
            with pytest.raises(subprocess.CalledProcessError):
                value(installed, "installed")
"""


def test_they_are_announced_counted_shared_and_never_stale(rig, checkout, tmp_path):
    def outcomes(**variables):
        result = rig.run(*PLAIN, "--", "unit/test_load.py", quiet=True, **variables).green()
        done = result.record["compilations"]
        assert "A test is compiling deepspeed/kernels/k.cpp for the op first." in result.output
        assert all(item["on_demand"] for item in done) and "on demand, in" in result.output
        return [item["outcome"] for item in done]

    kernel = f'// {tmp_path}\n#include "k.h"\nint main() {{ return VALUE; }}\n'
    sources = {"deepspeed/kernels/k.cpp": kernel, "deepspeed/kernels/k.h": "#define VALUE 3\n"}
    write(checkout, {**sources, "tests/unit/test_load.py": LOADER})
    edit(
        checkout / "setup.py",
        "    scripts=",
        '    package_data={"deepspeed": ["kernels/k.*"]},\n    scripts=',
    )
    assert outcomes(VALUE=3, HEADER="packaged") == ["compiled", "cached", "cached"]
    edit(checkout / "deepspeed/kernels/k.h", "3", "4")
    edit(checkout / "setup.py", "k.*", "k.cpp")
    assert outcomes(VALUE=4, HEADER="left out") == ["compiled", "cached", "cached", "failed"]
