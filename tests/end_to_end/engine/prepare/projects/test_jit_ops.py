"""Which of a job's JIT ops may be missing, and which libraries their builders see."""

import pytest
from support.repositories import write
from support.verdicts import PLAIN, edited_job

BUILDER = "class Builder:\n    NAME = 'gamma'\n"
# The miniature's list of ops has no gamma, whatever these files say.
SOURCES = {
    "the CPU has no such op": {"op_builder/gamma.py": BUILDER},
    "it dropped out of the CPU's ops": {"op_builder/gamma.py": BUILDER, "op_builder/cpu/gamma.py": BUILDER},
    "it is gone": {"version.txt": "0.21.0\n"},
    "the release is older": {"version.txt": "0.18.9\n"},
}


@pytest.mark.parametrize(
    ("source", "status"), zip(SOURCES, ["passed", "failed", "failed", "passed"], strict=True)
)
def test_a_rehearsal_excuses_only_an_op_that_cannot_be_there(rig, checkout, tmp_path, source, status):
    job = edited_job(rig, tmp_path / "jobs", {'target="cpu"': 'target="cpu", jit_ops=("gamma",)'})
    write(checkout, {"torch/__init__.py": "", "torch/utils/cpp_extension.py": "", **SOURCES[source]})
    result = rig.run(*PLAIN, "--accelerator", "cpu", **job)
    assert result.record["status"] == status and "JIT op gamma" in result.output


def test_jit_ops_are_planned_again_only_for_a_reason_that_the_log_gives(rig, checkout, tmp_path):
    job = edited_job(rig, tmp_path / "jobs", {'target="cpu"': 'target="cpu", jit_ops=("gamma",)'})
    write(checkout, {"torch/__init__.py": "", "torch/utils/cpp_extension.py": "", "version.txt": "0.18.9\n"})

    def log():
        result = rig.run(*PLAIN, **job).green()
        assert "JIT op gamma is not built beforehand" in result.notes
        return next(result.folder.glob("logs/*jit-ops.log")).read_text()

    log()
    assert "The JIT ops are up to date." in log()
    write(checkout, {"accelerator/new.py": ""})
    assert "accelerator/ changed" in log()


@pytest.mark.parametrize("libaio", [True, False])
def test_a_job_without_libaio_cannot_link_even_the_machines(rig, checkout, tmp_path, libaio):
    test = f"""
        import subprocess
        def test_link(tmp_path):
            (tmp_path / "probe.c").write_text("int io_submit(); int main() {{ return io_submit(); }}")
            status = subprocess.call(["cc", "probe.c", "-laio"], cwd=tmp_path)
            assert (status == 0) == {libaio}
    """
    write(checkout, {"tests/unit/test_aio.py": test})
    write(tmp_path, {"machine/lib/libaio.so": "io_submit = 0;\n"})
    job = edited_job(rig, tmp_path / "jobs", {'target="cpu"': f'target="cpu", libaio={libaio}'})
    result = rig.run(*PLAIN, **job, LIBRARY_PATH=tmp_path / "machine/lib")
    assert result.green().phases["plain"]["tests"]["passed"] == 2
