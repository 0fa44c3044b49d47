import pytest
from support.repositories import write

from dsci.catalog import all_jobs
from dsci.github.started import expected_checks


def started(checkout, files=("deepspeed/a.py",), branch="master"):
    return [one.name for one in expected_checks(all_jobs(), checkout, files, branch) if one.verdict.run]


@pytest.mark.parametrize(
    ("text", "starts"),
    [
        ("on: pull_request", True),
        ("'on': [push, pull_request_target]", True),
        ("\ufeffon:\r\n  pull_request:\r\n", True),
        ("on: [push, schedule]", False),
        ("on: {pull_request: {branches: master}}", True),
        ("on: {pull_request: {branches: ['release/**']}}", False),
        ("on: {pull_request: {branches-ignore: [master]}}", False),
        ("on: {pull_request: {paths: ['deepspeed/**', '!**/a.py']}}", False),
        ("on: {pull_request: {paths-ignore: ['docs/**']}}", True),
        ("on: {pull_request: {types: [labeled]}}", False),
        ("on: [", True),
        ("# on: pull_request", False),
        ("name: retired\njobs: {}", False),
    ],
)
def test_a_workflow_starts_by_its_own_triggers(tmp_path, text, starts):
    write(tmp_path, {".github/workflows/other.yaml": text})
    assert started(tmp_path) == ["other.yaml"] * starts


def test_only_the_jobs_whose_workflows_the_checkout_has_start_and_their_gates_hold(tmp_path):
    write(tmp_path, {".github/workflows/cpu-torch-latest.yml": "on: pull_request"})
    assert started(tmp_path) == ["cpu_torch_latest"]
    assert started(tmp_path, ["docs/index.md"]) == []
