"""A checkout's own jobs and pins, `invoke lock` and `--with`."""

import shutil

import pytest
from support.own_jobs import add_job, job_text
from support.repositories import commit, git, write
from support.rig import Rig
from support.wheels import make_wheel

from dsci.host.files import file_sha256

STACKS = ".dsci/requirements/stacks"
SHOWS_VERSIONS = "actions=(RunCommand('show', ('python', '-c', 'import first, second')),)"


@pytest.fixture
def index(tmp_path):
    """A package index in a folder. Call it to publish."""

    def publish(name, version, *requires):
        page = tmp_path / "index" / name / "index.html"
        page.parent.mkdir(parents=True, exist_ok=True)
        make_wheel(
            page.parent, name, version, requires, {f"{name}/__init__.py": "", f"{name}/version.py": ""}
        )
        links = (
            f'<a href="{file.name}#sha256={file_sha256(file)}">{file.name}</a>'
            for file in page.parent.glob("*.whl")
        )
        page.write_text("".join(links))

    for name in ("first", "second"):
        publish(name, "1.0")
    return publish


@pytest.fixture
def adopter(rig, checkout, index, tmp_path):
    """In a checkout with one job of its own, and no variable that names a folder of jobs or pins."""
    add_job(checkout, "my_job", SHOWS_VERSIONS, pins="mine")
    write(checkout, {f"{STACKS}/mine.in": "first  # Why.\nsecond\n"})
    unset = {"DSCI_SESSIONS": None, "DSCI_REQUIREMENTS": None}
    index_url = {"UV_DEFAULT_INDEX": (tmp_path / "index").as_uri(), "UV_CACHE_DIR": tmp_path / "uv"}
    return Rig(tmp_path / "home", checkout, {**rig.variables, **unset, **index_url})


def lock(rig, *arguments):
    done = rig.dsci("lock", *arguments)
    return [line.strip() for line in (done.stdout + done.stderr).splitlines()]


def test_a_job_is_added_locked_and_run_and_one_pin_moves_alone(adopter, checkout, index):
    assert "has no lock" in adopter.run("my_job").red().cause["message"]
    assert lock(adopter, "--job", "my_job")[1:] == ["first (none) -> 1.0", "second (none) -> 1.0"]
    assert adopter.run("my_job").green().record["packages"] == {"first": "1.0", "second": "1.0"}
    commit(checkout)

    for version in ("2.0", "3.0"):
        index("first", version)
        index("second", version)
    assert lock(adopter, "--package", "second")[1:] == ["second 1.0 -> 3.0"]
    assert git(checkout, "status", "--porcelain") == f"M {STACKS}/mine.txt"
    assert lock(adopter, "--package", "First==2.0")[1:] == ["first 1.0 -> 2.0"]
    assert (checkout / STACKS / "mine.in").read_text() == "first==2.0  # Why.\nsecond\n"
    assert "--package first==VERSION" in lock(adopter, "--package", "first")[-1]

    commit(checkout)
    assert "No solution" in " ".join(lock(adopter, "--package", "first==9"))
    assert "There is no thrid in the locks" in lock(adopter, "--package", "thrid")[0]
    assert not git(checkout, "status", "--porcelain")
    adopter.cwd = checkout / "op_builder"
    done = adopter.dsci("run", "my_job")
    assert done.returncode == 0 and adopter.report()["packages"] == {"first": "2.0", "second": "3.0"}


def test_with_leaves_a_pin_for_one_run(adopter, checkout, index):
    lock(adopter, "--job", "my_job")
    commit(checkout)
    adopter.run("my_job").green()
    index("first", "2.0", "third")
    for name in ("second", "third"):
        index(name, "2.0")
    result = adopter.run("my_job", "--with", "first==2.0").green()
    assert result.record["packages"] == {"first": "2.0", "second": "1.0", "third": "2.0"}
    assert result.record["left_pins"] == {"first": "1.0"} and "first 1.0 -> 2.0; third (none)" in result.notes
    report = adopter.report()
    assert "--with first==2.0" in report["commands"]["repeat"]
    assert {"kind": "package", "name": "first", "before": "1.0", "after": "2.0"} in report["since_green"][
        "changes"
    ]
    moved = adopter.run("my_job", "--with", "second==2.0").green()
    assert "Moving the virtualenv's packages" in moved.output
    assert moved.record["packages"] == {"first": "1.0", "second": "2.0"}
    assert "No solution" in adopter.run("my_job", "--with", "first==9").red().cause["detail"]

    again = adopter.run("my_job").green()
    assert "The virtualenv is up to date" in again.output and not adopter.report()["since_green"]["changes"]
    assert not git(checkout, "status", "--porcelain")


def test_with_is_refused_where_the_job_would_overrule_it(adopter, checkout, index):
    index("first", "2.0")
    text = job_text("my_job", SHOWS_VERSIONS, "mine").replace(
        "'0.20.3'", "'0.20.3', overrides=('first==1.0',)"
    )
    write(checkout, {".dsci/sessions/my_job.py": text})
    lock(adopter, "--job", "my_job")
    assert "cannot give first 2.0" in adopter.run("my_job", "--with", "first==2.0").red().cause["message"]


def test_another_torch_brings_its_own_family(adopter, checkout, index):
    for version in ("2.0", "2.1"):
        index("torch", version, "triton" if version == "2.1" else "first")
        index("torchvision", version, f"torch=={version}")
    write(checkout, {f"{STACKS}/mine.in": "first\nsecond\ntorch==2.0\ntorchvision==2.0\n"})
    lock(adopter, "--job", "my_job")
    packages = adopter.run("my_job", "--with", "torch==2.1").green().record["packages"]
    assert (packages["torch"], packages["torchvision"]) == ("2.1", "2.1") and "triton" not in packages


def test_files_replace_their_packaged_namesakes_and_leave_the_rest(adopter, checkout, index):
    write(checkout, {".dsci/sessions/no_torch.py": job_text("no_torch", SHOWS_VERSIONS, "no_torch")})
    write(checkout, {f"{STACKS}/no_torch.in": "first\nsecond\n"})
    assert "is stale" in adopter.run("no_torch").red().cause["message"]
    lock(adopter, "--job", "no_torch")
    assert adopter.run("no_torch").green().record["steps"][-1]["name"] == "run show"
    assert "torch==2.10.0" in adopter.run("precompile_ops", "--dry-run").output


def test_the_files_of_a_source_are_never_read(adopter, checkout, tmp_path):
    lock(adopter, "--job", "my_job")
    other = shutil.copytree(checkout, tmp_path / "other", symlinks=True)
    write(other, {".dsci/sessions/my_job.py": "raise SystemExit", f"{STACKS}/mine.txt": "not a lock"})
    adopter.run("my_job", "--source", other).green()
    adopter.cwd = tmp_path
    assert "There is no job 'my_job'" in adopter.dsci("run", "my_job", "--source", checkout).stderr


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("", "git.toml is empty"),
        ("[other]\nurl = 'x'\n", "git.toml has no table [tool]"),
        ("[tool]\nurl = 'x'\n", "git.toml has no `current` in [tool.commits]"),
        ("[tool]\nurl = 'x'\ncommits.curent = 'abc'\n", "git.toml has no `current` in [tool.commits]"),
        ("[tool]\nurl = 'x'\ncommit.current = 'abc'\n", "git.toml: Object contains unknown field `commit`"),
    ],
)
def test_a_companion_without_its_pin_names_the_file_and_the_key(adopter, checkout, text, named):
    add_job(checkout, "my_job", f"companions=(Companion('tool'),), {SHOWS_VERSIONS}", pins="mine")
    write(checkout, {".dsci/requirements/git.toml": text})
    result = adopter.run("my_job")
    assert result.status == 1 and f".dsci/requirements/{named}" in result.output
    assert "Traceback" not in result.output


def test_a_companions_pin_moves_in_the_checkout_and_the_others_stay_packaged(adopter, checkout, tmp_path):
    head = commit(tmp_path / "tool", {"README": ""})
    write(checkout, {".dsci/requirements/git.toml": f"[tool]\nurl = '{(tmp_path / 'tool').as_uri()}'\n"})
    assert lock(adopter, "--git", "tool")[0].endswith(f"-> {head}")
    assert "mii" not in (checkout / ".dsci/requirements/git.toml").read_text()
    assert "DeepSpeed-MII" in adopter.run("nv_a6000", "--dry-run").output


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("JOB = (\n", "broken.py: SyntaxError"),
        ("\nJOB = Jbo()\n", "broken.py:2: NameError"),
        ("job = 1\n", "broken.py does not define `JOB"),
        (job_text("lone", "actions=(BuildSdist())"), "`actions` must be a tuple"),
        (job_text("no_torch", ""), "define the job no_torch"),
    ],
)
def test_a_broken_job_file_is_named(adopter, checkout, text, named):
    write(checkout, {".dsci/sessions/broken.py": text})
    for output in (adopter.run("my_job").output, adopter.dsci("doctor").stderr, adopter.dsci("run").stderr):
        assert named in output and "Traceback" not in output
