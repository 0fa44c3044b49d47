"""Writing and linting the workflows, and running their steps in a shell."""

import json
import re
import shutil
from dataclasses import replace
from types import SimpleNamespace

import pytest
import yaml
from support.workflows import JOBS, holds, load, nox_step, workflow

from dsci.github.render import render_files
from dsci.model.options import parse_options
from dsci.model.record import Record
from dsci.model.workflow import OWN_PATHS
from dsci.store.runs import save_record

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


def test_a_broken_paths_gate_fails_the_build(run, tmp_path):
    step = workflow("precompile_ops")["jobs"]["precompile_ops"]["steps"][0]
    assert holds(step["if"], check_paths=("failure", {}))
    assert not holds(step["if"], check_paths=("success", {}))
    run("sh", "-c", step["run"], cwd=tmp_path, status=1)


def test_an_input_reaches_nox_as_text_and_nox_replaces_the_shell(run, tmp_path):
    step = workflow("nv_a6000")["jobs"]["nv_a6000"]["steps"][-2]
    (variable,) = (name for name, value in step["env"].items() if value == "${{ inputs.mii_branch }}")
    (tmp_path / "noxfile.py").write_text(
        "import nox, os\n"
        "@nox.session(venv_backend='none')\n"
        "def nv_a6000(session):\n"
        "    print(session.posargs, os.getpid() == int(os.environ['STEP_PID']))\n"
    )
    script = f"export STEP_PID=$$\n{step['run']}\n:"
    printed = run("sh", "-c", script, cwd=tmp_path, **{variable: 'x"; touch y $(id)'})
    assert """['--mii-branch=x"; touch y $(id)'] True""" in printed


def value_of(expression, event, inputs):
    """What GitHub puts into a variable. A missing input is null, and null is empty."""
    python = expression[3:-2].replace("&&", " and ").replace("||", " or ").strip()
    request = SimpleNamespace(base=SimpleNamespace(sha="abc" if event == "pull_request" else None))
    contexts = {
        "github": SimpleNamespace(event_name=event, event=SimpleNamespace(pull_request=request)),
        "inputs": SimpleNamespace(
            **{field.name: None for field in JOBS["cpu_torch_latest"].workflow.triggers.inputs} | inputs
        ),
        "format": str.format,
        "fromJSON": json.loads,
    }
    value = eval(python, contexts)
    return "" if value is None else json.dumps(value) if isinstance(value, bool) else value


FORM = {field.name: field.default for field in JOBS["cpu_torch_latest"].workflow.triggers.inputs}


@pytest.mark.parametrize(
    ("event", "inputs", "versions", "refs"),
    [
        ("merge_group", {}, {}, {}),
        ("pull_request", {}, {}, {}),
        ("schedule", {}, {}, {"transformers": "HEAD"}),
        ("workflow_dispatch", FORM, {"torch": "2.10.0"}, {"transformers": "main"}),
        ("workflow_dispatch", FORM | {"transformers_ref": ""}, {"torch": "2.10.0"}, {"transformers": "main"}),
        (
            "workflow_dispatch",
            FORM
            | {"torch_preset": "2.8.0-cpu", "transformers_source": "pypi", "transformers_version": " 5.0.0"},
            {"torch": "2.8.0", "transformers": "5.0.0"},
            {},
        ),
    ],
)
def test_the_event_and_its_inputs_choose_the_versions(run, tmp_path, event, inputs, versions, refs):
    step = nox_step(workflow("cpu_torch_latest")["jobs"]["cpu_torch_latest"])
    variables = {name: value_of(text, event, inputs) for name, text in step["env"].items()}
    # In a container the step's shell is sh.
    printed = run("sh", "-c", step["run"].replace("exec nox", "printf '%s\\n'"), cwd=tmp_path, **variables)
    options = parse_options(JOBS["cpu_torch_latest"], printed.splitlines()[3:])
    assert (dict(options.versions), dict(options.refs)) == (versions, refs)
    assert options.changed is None


@pytest.mark.parametrize("selects_tests", [False, True])
def test_pull_requests_leave_tests_out_only_by_choice_and_the_schedule_records_the_map(
    run, tmp_path, selects_tests
):
    job = JOBS["cpu_torch_latest"]
    if selects_tests:
        job = replace(job, workflow=replace(job.workflow, selects_tests=True))
    work = yaml.safe_load(render_files([job])[job.workflow.file])["jobs"][job.name]
    step = nox_step(work)
    command = step["run"].replace("exec nox", "printf '%s\\n'")
    for event in ("pull_request", "merge_group"):
        variables = {name: value_of(text, event, {}) for name, text in step["env"].items()}
        options = parse_options(job, run("sh", "-c", command, cwd=tmp_path, **variables).splitlines()[3:])
        assert options.changed == ("abc" if selects_tests and event == "pull_request" else None)
    record, save = work["steps"][-3:-1]
    assert record["run"].endswith("--record-use") and "/maps/" in save["with"]["path"]
    assert holds(record["if"], event="schedule") and not holds(record["if"], event="pull_request")
    assert any("cache/restore" in other.get("uses", "") for other in work["steps"]) == selects_tests


@pytest.fixture
def adopted(checkout, project):
    shutil.copytree(project / ".github", checkout.path / ".github")
    (checkout.path / ".github/deepspeed-ci.txt").write_text("./deepspeed_ci-1-py3-none-any.whl\n")
    (checkout.path / ".github/workflows/dsci-relock.yml").unlink()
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
    bisection = legs["steps"][-2]
    assert (bisection["run"], bisection["timeout-minutes"]) == ('exec dsci bisect split --bad "$RUN"', 30)
    assert "failure() && github.event_name == 'schedule'" in bisection["if"]
    assert (final["needs"], final["if"]) == (["check_paths", "split-shard"], legs["if"])
    assert written["jobs"]["issue"]["needs"] == "split"

    (merge,) = (step for step in final["steps"] if "invoke report" in step.get("run", ""))
    assert merge["shell"] == "bash"
    (adopted / "tasks.py").write_text("from dsci.commands.tasks import namespace\n")
    variables = {"RUNNER_TEMP": tmp_path, "GITHUB_STEP_SUMMARY": tmp_path / "summary"}
    for shards, status in (((1, 2), 1), ((3,), 0)):
        for shard in shards:
            record = Record(str(shard), "split", status="passed", shard=f"{shard}/3")
            save_record(tmp_path / "runs" / f"run-split-{shard}", record)
        run("bash", "-eo", "pipefail", "-c", merge["run"], cwd=adopted, status=status, **variables)
    assert "split" in (tmp_path / "summary").read_text()

    # A shard that dies in a second attempt leaves its green artifact of the first.
    failing = final["steps"][final["steps"].index(merge) - 1]
    assert failing["if"] == "needs.split-shard.result != 'success'" and holds(merge["if"])
    run("bash", "-e", "-c", failing["run"], cwd=adopted, status=1, GITHUB_STEP_SUMMARY=tmp_path / "second")
    assert (tmp_path / "second").read_text().startswith("## FAILED")
