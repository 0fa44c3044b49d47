"""What a run leaves out to be quick must change neither what is tested nor the verdict."""

import zipfile

from support.repositories import commit, edit, write
from support.verdicts import PLAIN, edited_job, outcomes
from wheel.wheelfile import WheelFile

BUILD = ("mini_ops", "--ops", "beta")
RAN_SETUP = "Running the setup.py"
# As DeepSpeed's: its builders import the package, and its version has the commit.
SETUP = """
import subprocess
try:
    import deepspeed.flavour
    from deepspeed.settings import SUFFIX
except ImportError:
    SUFFIX = "fallback"
commit = subprocess.check_output(["git", "rev-parse", "--short", "HEAD"], text=True).strip()
setup(
    version=f"0.20.3+g{commit}.{SUFFIX}",
"""


def test_the_wheel_follows_each_edit_and_setup_py_runs_only_when_it_could_answer_otherwise(rig, checkout):
    def build(greeting, suffix):
        result = rig.run(*BUILD).green()
        with WheelFile(result.folder / result.record["wheel"]) as wheel:
            # Reading checks each hash.
            files = {name: wheel.read(name) for name in wheel.namelist()}
        assert files["deepspeed/__init__.py"] == (checkout / "deepspeed/__init__.py").read_bytes()
        assert f"greeting: {greeting}" in result.output and "beta: 105" in result.output
        assert result.record["packages"]["deepspeed"] == f"0.20.3+g{head[:7]}.{suffix}"
        return result

    edit(checkout / "setup.py", '    version=Path("version.txt").read_text().strip(),\n', "")
    edit(checkout / "setup.py", "\nsetup(\n", SETUP)
    head = commit(
        checkout,
        {
            "deepspeed/flavour.py": "from . import inner",
            "deepspeed/settings.py": "from .suffix import SUFFIX",
            "deepspeed/suffix.py": "SUFFIX = 'a'",
        },
    )
    write(checkout, {"deepspeed/inner.py": "import absent"})
    build("hello", "fallback")
    write(checkout, {"deepspeed/inner.py": ""})
    assert RAN_SETUP in build("hello", "a").output

    edit(checkout / "deepspeed/__init__.py", "hello", "howdy")
    write(checkout, {"tests/unit/test_new.py": ""})
    output = build("howdy", "a").output
    assert RAN_SETUP not in output and "and so are the ops" in output and "pip install" not in output

    head = commit(checkout)
    assert RAN_SETUP not in build("howdy", "a").output or head[:7].isdigit()

    edit(checkout / "deepspeed/suffix.py", "a", "b")
    build("howdy", "b")
    write(checkout, {"deepspeed/new.py": ""})
    result = build("howdy", "b")
    assert "deepspeed/new.py" in zipfile.ZipFile(result.folder / result.record["wheel"]).namelist()


def test_an_edit_to_setup_py_keeps_the_virtualenv_and_drops_only_what_is_no_longer_required(rig, checkout):
    edit(checkout / "setup.py", "install_requires=", "install_requires=['newcomer'] + ")
    assert "newcomer" in rig.run(*PLAIN, "--install-only").green().record["packages"]
    edit(checkout / "setup.py", "['newcomer'] + ", "")
    result = rig.run(*PLAIN, "--install-only").green()
    assert "newcomer" not in {*result.record["packages"], *result.notes.split()}
    assert "Making the virtualenv" not in result.output


def test_a_narrowed_run_starts_only_the_phases_and_workers_that_it_needs(rig, checkout, tmp_path):
    def starts(*arguments):
        result = rig.run("mini_tests", "--phase", "plain,parallel", "--", *arguments, **job)
        steps = [step for step in result.record["steps"] if step["name"].startswith("test ")]
        return result, {step["name"][5:]: ["-n" in command for command in step["commands"]] for step in steps}

    job = edited_job(
        rig, tmp_path / "jobs", {'ignores=(Ignore("unit/test_nvme.py", "no NVMe device"),),': ""}
    )
    many = (
        "import pytest\n@pytest.mark.parametrize('n', range(201))\n@pytest.mark.skip\ndef test_many(n): pass"
    )
    write(checkout, {"tests/unit/test_many.py": many + "\ndef test_one(): pass"})
    result, started = starts("unit/test_many.py")
    assert started["parallel"] == [False, True] and len(outcomes(result.green(), "parallel")) == 202

    result, started = starts("-k", "test_alone")
    assert started == {"plain": [False], "parallel": []} and "No test passed" in result.red().output
    result, started = starts("-k", "test_alone", "-m", "sequential")
    assert started == {"plain": [False], "parallel": [False]} and result.green()


def test_an_ignored_header_and_an_uncommitted_edit_are_named(rig, checkout):
    commit(checkout, {".gitignore": "*.cuh\n"})
    write(checkout, {"deepspeed/extra.py": "A = 1"})
    rig.run(*BUILD).green()
    write(checkout, {"csrc/new.cuh": "", "csrc/unused.cuh": "", "deepspeed/extra.py": "A = 2"})
    edit(checkout / "csrc/beta.cpp", "#include", '#include "new.cuh"\n#include')
    result = rig.run(*BUILD, quiet=True).red()
    assert "`git add -f csrc/new.cuh`" in result.output and "unused.cuh" not in result.output
    changes = rig.report("--run", result.folder)["since_green"]["changes"]
    edited = {change["name"] for change in changes if change["kind"] == "uncommitted edit"}
    assert edited == {"csrc/beta.cpp", "deepspeed/extra.py"}
