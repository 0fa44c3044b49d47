import json
import shutil
from pathlib import Path

import pytest

PACKAGE = "https://example.invalid/team/deepspeed-ci@v1"
WHEEL = "deepspeed_ci-0.1.0-py3-none-any.whl"


def recorded(checkout):
    return (checkout.path / ".github/deepspeed-ci.txt").read_text().splitlines()[-1]


def test_the_checkout_gets_sessions_tasks_and_valid_workflows(run, lint, checkout):
    run("dsci", "init", "--package", PACKAGE, cwd=checkout.path / "op_builder")
    assert recorded(checkout) == f"deepspeed-ci @ git+{PACKAGE}"
    sessions = run("nox", "-l", cwd=checkout.path)
    assert "precompile_ops" in sessions and "check_paths" in sessions and "- lint" not in sessions
    run("invoke", "workflows", "--check", cwd=checkout.path)
    lint(checkout.path)
    assert "already in place" in run("dsci", "init", "--package", PACKAGE, cwd=checkout.path)


def test_existing_files_are_replaced_only_by_force(run, checkout):
    taken = ["tasks.py", ".github/workflows/nv-a6000.yml"]
    checkout.commit(*taken, ".github/workflows/release.yml")
    printed = run("dsci", "init", "--package", PACKAGE, cwd=checkout.path, status=1)
    assert all(name in printed for name in taken) and "--force" in printed
    assert checkout.git("status", "--porcelain") == ""
    run("dsci", "init", "--package", PACKAGE, "--force", cwd=checkout.path)
    assert set(checkout.git("diff", "--name-only").split()) == set(taken)


def test_it_needs_a_deepspeed_checkout(run, tmp_path):
    assert "not in a DeepSpeed checkout" in run("dsci", "init", cwd=tmp_path, status=1)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("package", "message"),
    [
        ("deepspeed-ci", "neither a wheel nor a clone"),
        ("https://example.invalid/team/deepspeed-ci", "must end in @REF"),
        ("https://hidden@example.invalid/team/deepspeed-ci@v1", "holds credentials"),
        (f"{PACKAGE}\n--index-url=hidden", "plain https or ssh"),
    ],
)
def test_an_unusable_package_is_refused(run, checkout, package, message):
    printed = run("dsci", "init", "--package", package, cwd=checkout.path, status=1)
    assert message in printed and "hidden" not in printed
    assert checkout.git("status", "--porcelain") == ""


@pytest.mark.parametrize(
    ("origin", "requirement"),
    [
        (
            {"url": "ssh://git@example.invalid/ci.git", "vcs_info": {"vcs": "git", "commit_id": "abc123"}},
            "deepspeed-ci @ git+ssh://git@example.invalid/ci.git@abc123",
        ),
        (
            {"url": f"https://example.invalid/{WHEEL}", "archive_info": {}},
            f"deepspeed-ci @ https://example.invalid/{WHEEL}",
        ),
    ],
)
def test_the_default_is_where_the_installation_came_from(run, checkout, tmp_path, origin, requirement):
    metadata = tmp_path / "site" / "deepspeed_ci-0.1.0.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Name: deepspeed-ci\nVersion: 0.1.0\n")
    (metadata / "direct_url.json").write_text(json.dumps(origin))
    run("dsci", "init", cwd=checkout.path, PYTHONPATH=metadata.parent)
    assert recorded(checkout) == requirement


@pytest.fixture
def clone(run, project, tmp_path):
    clone = tmp_path / "clone"
    for folder in ("src", "sessions", "requirements"):
        shutil.copytree(project / folder, clone / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(project / file, clone)
    origin = "https://example.invalid/ci.git"
    for command in (["init"], ["add", "."], ["commit", "-m", "All"], ["remote", "add", "origin", origin]):
        run("git", *command, cwd=clone)
    return clone


def test_a_pushed_clone_is_recorded_by_its_commit(run, checkout, clone):
    run("git", "update-ref", "refs/remotes/origin/main", "HEAD", cwd=clone)
    run("dsci", "init", "--package", clone, cwd=checkout.path)
    commit = run("git", "rev-parse", "HEAD", cwd=clone).strip()
    assert recorded(checkout) == f"deepspeed-ci @ git+https://example.invalid/ci.git@{commit}"


def test_a_runner_installs_an_unpushed_clone_from_its_wheel(run, checkout, clone, tmp_path):
    run("dsci", "init", "--package", clone, cwd=checkout.path)
    assert recorded(checkout).endswith(".whl")
    shutil.rmtree(clone)
    checkout.commit()
    run(
        *("bash", checkout.path / ".github/actions/dsci-setup/driver.sh"),
        cwd=tmp_path,
        GITHUB_WORKSPACE=checkout.path,
        GITHUB_PATH=tmp_path / "path",
        GITHUB_ENV=tmp_path / "variables",
        RUNNER_TEMP=tmp_path / "runner temp",
        RUNNER_TOOL_CACHE=tmp_path / "tools",
        DSCI_HOME="",
        JOB="nv_megatron",
        SHARD="",
        CACHE_DOWNLOADS="true",
    )
    assert checkout.git("status", "--porcelain") == ""
    commands = Path((tmp_path / "path").read_text().strip())
    assert {file.name for file in commands.iterdir()} == {"nox", "invoke", "dsci"}
    assert "nv_megatron" in run(commands / "nox", "-l", cwd=checkout.path)
    run(commands / "invoke", "workflows", "--check", cwd=checkout.path)
    variables = dict(line.split("=", 1) for line in (tmp_path / "variables").read_text().splitlines())
    assert Path(variables["DSCI_HOME"]).parent == tmp_path / "tools"
    assert Path(variables["UV_PYTHON_INSTALL_DIR"]).parent == Path(variables["DSCI_HOME"])
    assert variables["DSCI_LEG"] == "nv_megatron-0"
    assert variables["DSCI_DOWNLOADS_KEY"].startswith("dsci-downloads-nv_megatron-")
