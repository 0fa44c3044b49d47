import json
import re
import shutil
from pathlib import Path

import pytest
from support.repositories import write

from dsci.catalog import all_jobs
from dsci.github.adopt import adopt
from dsci.github.generated import find_drift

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


THEIRS = """
name: python
on:
  workflow_dispatch:
    inputs:
      level: {type: choice, options: [low]}
  push: {tags: ["v*"]}
  pull_request: {branches: "**", paths: [setup.py]}
  merge_group: {types: [checks_requested]}
jobs:
  smoke:
    name: python / install smoke (Python ${{ matrix.version }})
    strategy: {matrix: {version: [3.9, 3.10]}}
    runs-on: ubuntu-24.04
    container: python:${{ matrix.version }}-slim
  upload:
    environment: live
    runs-on: [self-hosted, big]
    steps: [{run: upload, env: {TOKEN: "${{ secrets.UPLOAD }}"}}]
"""


def workflows(checkout):
    return {file.stem for file in checkout.path.glob(".github/workflows/*")}


def test_it_shows_what_would_be_lost_and_takes_only_what_is_there_or_asked_for(run, checkout):
    present = {"python", "no-torch", "release", "modal-accelerate", "nv-sd"}
    checkout.commit(*(f".github/workflows/{name}.yml" for name in present))
    (checkout.path / ".github/workflows/python.yml").write_text(THEIRS)
    printed = run("dsci", "init", "--package", PACKAGE, cwd=checkout.path, status=1)
    assert re.findall("loses (.*)", printed) == [
        "trigger: merge_group (types checks_requested)",
        "trigger: push (tags v*)",
        "input: level = low",
        "input: level, a choice",
        "runner: big, self-hosted",
        "image: python:3.9-slim",
        "check: python / install smoke (Python 3.9)",
        "check: upload",
        "secret: UPLOAD",
        "environment: live",
        "command: upload",
    ]
    assert "adds image: python:3.12-slim" in printed and "Of 2 to replace, 2 would lose" in printed
    assert set(
        re.findall(r"workflows/(\S+).yml", printed.partition("Left alone")[2].partition("exist")[0])
    ) == {"release", "modal-accelerate", "nv-sd"}

    run("dsci", "init", "--package", PACKAGE, "--job", "no-torch", "--force", cwd=checkout.path)
    assert (checkout.path / ".github/workflows/python.yml").read_text() == THEIRS
    assert workflows(checkout) == {*present, "dsci-issue"}
    run("invoke", "workflows", "--check", cwd=checkout.path)
    for name in ("noxfile.py", "tasks.py"):
        lines = (checkout.path / name).read_text().splitlines()
        assert {"# SPDX-License-Identifier: Apache-2.0", "# DeepSpeed Team"} <= set(lines)

    assert "Of 1 to replace" in run("dsci", "init", "--package", PACKAGE, cwd=checkout.path, status=1)
    run("dsci", "init", "--job", "xpu_compile,dco", "--relock", cwd=checkout.path)
    assert workflows(checkout) == {
        *present,
        "dsci-issue",
        "xpu-compile",
        "dco",
        "dsci-relock",
        "dsci-try-locks",
    }
    assert recorded(checkout) == f"deepspeed-ci @ git+{PACKAGE}"
    assert "stays DeepSpeed's own" in run(
        "dsci", "init", "--job", "release_build", cwd=checkout.path, status=1
    )

    (checkout.path / ".dsci/workflows.txt").write_bytes("\ufeffno-torch.yml \r\ndco  # ours\r\n".encode())
    run("invoke", "workflows", "--prune", cwd=checkout.path)
    assert workflows(checkout) == {*present, "dsci-issue", "dco"}
    (checkout.path / ".dsci/workflows.txt").write_text("no-troch\n")
    assert "names no-troch" in run("invoke", "workflows", "--prune", cwd=checkout.path, status=1)


def test_a_checkout_from_before_the_list_gains_no_workflow_by_an_upgrade(checkout):
    adopt(all_jobs(), checkout.path, PACKAGE, force=False)
    (checkout.path / ".dsci/workflows.txt").unlink()
    (checkout.path / ".github/workflows/xpu-compile.yml").unlink()
    (checkout.path / ".github/workflows/dco.yml").write_text("name: theirs\n")
    assert [item.path for item in find_drift(checkout.path, all_jobs())] == [
        ".github/workflows/dsci-relock.yml"
    ]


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


@pytest.mark.parametrize(
    "address",
    [
        "https://hidden@example.invalid/ci.git",
        "git@example.invalid:ci.git",
        "ssh://git@example.invalid:22/ci.git",
    ],
)
def test_a_pushed_clone_is_recorded_by_its_commit(run, checkout, clone, address):
    run("git", "remote", "add", "team", address, cwd=clone)
    run("git", "update-ref", "refs/remotes/team/main", "HEAD", cwd=clone)
    (clone / "notes.txt").touch()
    write(
        checkout.path,
        {"Makefile": "test:\n\tpytest --forked tests/unit/\n", "CONTRIBUTING.md": "", f".github/{WHEEL}": ""},
    )
    printed = run("dsci", "init", "--package", clone, cwd=checkout.path)
    commit = run("git", "rev-parse", "HEAD", cwd=clone).strip()
    assert recorded(checkout) == f"deepspeed-ci @ git+https://example.invalid/ci.git@{commit}"
    assert f"will install git+https://example.invalid/ci.git@{commit}, so they must be able" in printed
    assert "Makefile:2\n    - pytest --forked tests/unit/\n    + dsci test tests/unit/" in printed
    assert f"+ pip install '{recorded(checkout)}'" in printed and f"Nothing uses .github/{WHEEL}" in printed


def test_a_runner_installs_an_unpushed_clone_from_its_wheel(run, checkout, clone, tmp_path):
    before_writing = run("dsci", "init", "--package", clone, cwd=checkout.path).partition("Wrote")[0]
    assert "on no remote" in before_writing and re.search(r"\d\.\d MB that nobody can review", before_writing)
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
        LEG="",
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
