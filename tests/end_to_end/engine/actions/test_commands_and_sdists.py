"""Jobs that run a command or build an sdist."""

import resource
import shlex
import subprocess
import tarfile

import pytest
from support.own_jobs import add_job
from support.repositories import commit, git, write
from support.rig import Rig


@pytest.fixture
def own(rig):
    """Takes its jobs from the checkout, and the miniature's pins."""
    return Rig(rig.home, rig.cwd, {**rig.variables, "DSCI_SESSIONS": None}, rig.options)


def script(name, more=""):
    return f"RunCommand({name!r}, ('python', {f'{name}.py'!r}), {more})"


def test_a_command_gets_only_what_it_needs(own, checkout):
    bare = "import importlib.util, os\nassert not importlib.util.find_spec('deepspeed')\nassert os.environ['A'] == 'b'\n"
    full = "from deepspeed.git_version_info import installed_ops\nassert 'alpha' in installed_ops\n"
    write(checkout, {"bin/bare.py": bare, "full.py": full})
    actions = script("bare", "folder='bin', variables=(('A', 'b'),)"), script("full", "needs_deepspeed=True")
    add_job(checkout, "needy", f"actions=({', '.join(actions)})")
    assert own.run("needy", "--phase", "full").green().record["packages"]["deepspeed"]
    steps = [step["name"] for step in own.run("needy", "--phase", "bare", CXX="none").green().record["steps"]]
    assert steps == ["check machine", "fetch sources", "environment", "run bare"]


def test_each_failed_command_is_reported_at_its_line_and_the_others_run(own, checkout):
    files = {
        "crash.py": "import deep, os\nos.remove('fine.py')\ndeep.divide()\n",
        "deep.py": "def divide():\n    return 1 / 0\n",
        "lint.py": "print('checking'); print('deep.py:2:5: F821 undefined name'); exit(3)\n",
        "hang.py": "import time\ntime.sleep(600)\n",
        "fine.py": "",
    }
    write(checkout, files)
    actions = [
        script("crash"),
        script("lint"),
        script("hang", "timeout=1"),
        "RunCommand('gone', ('nonesuch',))",
    ]
    add_job(checkout, "checks", f"actions=({', '.join(actions)}, {script('fine')})")
    result = own.run("checks", GITHUB_ACTIONS="true").red()
    assert [(cause["message"], cause["file"], cause["line"]) for cause in result.record["causes"]] == [
        ("crash exited with status 1: ZeroDivisionError: division by zero", "deep.py", 2),
        ("lint exited with status 3: F821 undefined name", "deep.py", 2),
        ("hang ran past its deadline.", "", 0),
        ("gone exited with status 127: Cannot start nonesuch: No such file or directory", "", 0),
    ]
    assert result.record["steps"][-1]["status"] == "passed"
    assert "::error file=deep.py,line=2,title=checks%3A run lint::" in result.output


def test_a_script_is_run_where_the_tree_has_it(own, checkout):
    script = "RunCommand('script', ('python', 'check.py'), only_with='check.py')"
    add_job(checkout, "ours", f"actions=(RunCommand('first', ('true',)), {script})", pins="none")
    assert "This tree has no check.py, so script is left out." in own.run("ours").green().notes
    assert "nothing to check" in own.run("ours", "--phase", "script").red().cause["message"]
    write(checkout, {"check.py": "raise SystemExit(1)"})
    assert own.run("ours").red().cause["step"] == "run script"


def test_a_formatter_sees_every_file_and_changes_only_its_copy(own, checkout):
    formatter = """
        import pathlib, subprocess
        listed = subprocess.check_output(["git", "ls-files", "*.note"], text=True).split()
        untidy = [file for file in map(pathlib.Path, listed) if file.read_text().endswith(" \\n")]
        for file in untidy:
            file.write_text(file.read_text().rstrip() + "\\n")
        exit(bool(untidy))
    """
    write(checkout, {"tidy.py": formatter, "edited.note": "clean\n", "ignored.note": "tracked \n"})
    add_job(checkout, "tidy", f"actions=({script('tidy', 'needs_git=True')},)")
    commit(checkout)
    write(checkout, {".gitignore": "ignored.note\n", "edited.note": "edited \n", "new.note": "new \n"})
    before = git(checkout, "status", "--porcelain", "--ignored"), git(checkout, "diff")
    cure = own.run("tidy").red().cause["cure"]
    assert (git(checkout, "status", "--porcelain", "--ignored"), git(checkout, "diff")) == before
    assert "changed edited.note, ignored.note, new.note." in cure
    subprocess.run(shlex.split(cure.partition("changes: ")[2]), cwd=checkout / "csrc", check=True)
    assert sorted(file.read_text() for file in checkout.glob("*.note")) == ["edited\n", "new\n", "tracked\n"]
    own.run("tidy").green()


def test_no_torch_builds_the_sdist_and_names_an_import_of_torch(rig, checkout):
    packaged = Rig(rig.home, checkout, {**rig.variables, "DSCI_SESSIONS": None, "DSCI_REQUIREMENTS": None})
    write(checkout, {"MANIFEST.in": "include *.txt\n"})
    result = packaged.run("no_torch").green()
    with tarfile.open(result.folder / result.record["sdist"]) as sdist:
        assert any(name.endswith("/deepspeed/__init__.py") for name in sdist.getnames())
    assert not {"torch", "deepspeed"} & result.record["packages"].keys()

    write(checkout, {"op_builder/__init__.py": "\nimport torch\n"})
    cause = packaged.run("no_torch").red().cause
    assert (cause["file"], cause["line"]) == ("op_builder/__init__.py", 2)
    assert cause["message"].endswith("No module named 'torch'")


def test_a_release_has_exactly_the_version_of_version_txt(rig, checkout):
    packaged = Rig(rig.home, checkout, {**rig.variables, "DSCI_SESSIONS": None, "DSCI_REQUIREMENTS": None})
    version = (checkout / "version.txt").read_text().strip()
    setup = "import setuptools\nsetuptools.setup(name='deepspeed', version={!r}, packages=['deepspeed'])\n"
    write(checkout, {"setup.py": setup.format(version)})
    assert packaged.run("release_build").green().record["sdist"] == f"sdist/deepspeed-{version}.tar.gz"
    write(checkout, {"setup.py": setup.format(f"{version}+abc")})
    assert "by version.txt the release is" in packaged.run("release_build").red().cause["message"]


def test_a_rehearsal_with_tables_open_files_and_picks(own, checkout):
    table = """
        import resource
        print("row | Limit | Soft |\\nrow | --- | --- |\\nnoise")
        print(f"row | files | {resource.getrlimit(resource.RLIMIT_NOFILE)[0]} |")
    """
    tests = "def test_a(): pass\ndef test_b(): pass\ndef test_c(): assert False\n"
    write(checkout, {"table.py": table, "silent.py": "", "tests/unit/test_picked.py": tests})
    actions = (
        script("table", "table_tag='row', open_files=2**40"),
        script("silent", "table_tag='row'"),
        "RunCommand('device', ('false',), needs_device=True)",
        "Phase('unit', ('unit/',), picks=(Pick('test_picked.py', 'test_a or test_b'), Pick('test_gone.py')))",
    )
    add_job(checkout, "vendor", f"needs=Needs('xpu'), actions=({', '.join(actions)})")
    result = own.run("vendor", "--accelerator", "cpu").red()
    assert [cause["step"] for cause in result.record["causes"]] == ["run silent"]
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    assert f"| files | {most} |" in own.dsci("report", "--format", "markdown", "--run", result.folder).stdout
    assert result.phases["unit"]["tests"] == {"passed": 2, "failed": 0, "skipped": 0, "flaky": 0}
    assert all(
        words in result.notes for words in ("test_gone.py, and found none", "device needs", "open files")
    )
    narrowed = own.run("vendor", "--accelerator", "cpu", "--phase", "unit", "--", "-k", "not test_a").green()
    assert narrowed.phases["unit"]["tests"]["passed"] == 1


def test_an_sdist_is_not_built_beside_a_package_that_it_must_do_without(own, checkout):
    add_job(checkout, "pure", "actions=(BuildSdist(without=('pytest',)),)")
    assert "must be built without pytest" in own.run("pure").red().cause["message"]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ("", "checks nothing"),
        ("variables=(('A', '${HOME}'),), actions=(BuildSdist(),)", "braces that mean nothing"),
        ("actions=(RunCommand('a', ()),)", "tuple of words"),
        ("actions=(BuildSdist(), BuildSdist())", "two actions named sdist"),
        ("actions=(RunCommand('a', ('true',), project='mii'),)", "must be one of deepspeed"),
    ],
)
def test_a_job_that_cannot_check_anything_is_refused_at_once(own, checkout, fields, message):
    add_job(checkout, "empty", fields)
    result = own.run("empty").red()
    assert message in result.cause["message"] and len(result.record["steps"]) == 1
    assert ".dsci/sessions/empty.py" in result.output and message in own.run("empty", "--dry-run").output


def test_torch_is_never_installed_unpinned(rig, checkout):
    write(checkout, {"requirements/requirements.txt": "torch\n"})
    assert "needs torch, and the stack current pins none" in rig.run("mini_ops").red().cause["message"]
