"""Writing and linting the workflows."""

import re
import shutil

import pytest
from support.workflows import load, nox_step

from dsci.model.workflow import OWN_PATHS

SHARDED_JOB = """
from dsci.model.job import Job, Stack
from dsci.model.workflow import Input, PathFilter, PathsGate, Triggers, Workflow

triggers = Triggers(
    manual=True,
    inputs=(Input("the-ref", "--mii-branch", "a: 'b' #c\\nd"),),
    pull_request=PathFilter(paths=("**", "!*.md")),
    schedule="*/30 0 * * *",
)
permissions = (("contents", "read"), ("issues", "write"), ("checks", "write"))
workflow = Workflow(
    "split", triggers, ("self-hosted", "xpu"), gate=PathsGate(("docs/**",)), shards=3, permissions=permissions,
    bisect_minutes=30,
)
JOB = Job("split", "A job in three shards.", workflow, (Stack("current", "build", "0.20.3"),))
"""


def test_the_committed_workflows_match_the_jobs(run, project):
    run("invoke", "workflows", "--check", cwd=project)


def test_the_committed_workflows_pass_the_linters(lint, project):
    lint(project)


@pytest.fixture
def adopted(checkout, project):
    shutil.copytree(project / ".github", checkout.path / ".github")
    (checkout.path / ".github/deepspeed-ci.txt").write_text("./deepspeed_ci-1-py3-none-any.whl\n")
    for name in ("dsci-relock", "dsci-try-locks"):
        (checkout.path / f".github/workflows/{name}.yml").unlink()
    return checkout.path


def test_drift_is_named_and_mended(run, adopted):
    folder = adopted / ".github/workflows"
    before = {file.name: file.read_text() for file in folder.iterdir()}
    (folder / "nv-a6000.yml").rename(folder / "retired.yml")
    (folder / "nv-megatron.yml").write_text(before["nv-megatron.yml"].replace("v100", "p40"))
    printed = run("dsci", "workflows", "--check", cwd=adopted, status=1)
    assert re.findall(r"(\w+): .github/workflows/(.+)", printed) == [
        ("missing", "nv-a6000.yml"),
        ("outdated", "nv-megatron.yml"),
        ("leftover", "retired.yml"),
    ]
    assert (folder / "retired.yml").exists()
    assert "Kept .github/workflows/retired.yml" in run("dsci", "workflows", cwd=adopted / "op_builder")
    assert (folder / "retired.yml").exists() and (folder / "nv-a6000.yml").exists()
    run("dsci", "workflows", "--prune", cwd=adopted)
    assert {file.name: file.read_text() for file in folder.iterdir()} == before


def test_a_hand_written_file_is_never_replaced(run, adopted):
    folder = adopted / ".github/workflows"
    (folder / "nv-a6000.yml").write_text("name: mine\n")
    (folder / "nv-megatron.yml").unlink()
    assert "nv-a6000.yml" in run("dsci", "workflows", cwd=adopted, status=1)
    assert (folder / "nv-a6000.yml").read_text() == "name: mine\n"
    assert not (folder / "nv-megatron.yml").exists()


def test_nothing_is_written_where_init_has_not_run(run, checkout):
    assert "dsci init" in run("dsci", "workflows", cwd=checkout.path, status=1)
    assert checkout.git("status", "--porcelain") == ""


def test_a_new_job_with_shards(run, lint, adopted, tmp_path):
    (tmp_path / "split.py").write_text(SHARDED_JOB)
    run("dsci", "workflows", cwd=adopted, DSCI_SESSIONS=tmp_path)
    lint(adopted)
    written = load(adopted / ".github/workflows/split.yml")
    assert written["on"]["pull_request"] == {"paths": ["**", "!*.md", *OWN_PATHS]}
    assert written["on"]["workflow_dispatch"]["inputs"]["the-ref"]["description"] == "a: 'b' #c\nd"
    legs, final = written["jobs"]["split-shard"], written["jobs"]["split"]
    assert legs["strategy"] == {"fail-fast": False, "matrix": {"shard": [1, 2, 3]}}
    assert legs["permissions"] == {"contents": "read", "checks": "write"}
    assert nox_step(legs)["run"].endswith('--shard "$SHARD/3"')
    assert (final["needs"], final["if"]) == (["check_paths", "split-shard"], legs["if"])
    assert written["jobs"]["issue"]["needs"] == "split"
