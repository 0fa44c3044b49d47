import itertools
import json
import re
import shutil
from dataclasses import replace
from types import SimpleNamespace

import pytest
import yaml

from dsci.catalog import all_jobs
from dsci.github.filters import on_pull_request
from dsci.github.render import render_files
from dsci.model.options import parse_options
from dsci.model.record import Record
from dsci.model.workflow import OWN_PATHS, Container
from dsci.store.runs import save_record

JOBS = {job.name: job for job in all_jobs() if not job.workflow.kept_because}
DAILY = [{"cron": "0 0 * * *"}]
QUEUE = {"branches": ["master"]}
V2 = ["deepspeed/inference/v2/**", "tests/unit/inference/v2/**"]
GATED = {"workflow_dispatch": None, "pull_request": None, "merge_group": QUEUE, "schedule": DAILY}
CUDA_IMAGE = "nvidia/cuda:12.6.3-devel-ubuntu22.04"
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


def load(file):
    # To YAML 1.1, the key `on` is a boolean.
    return {"on" if key is True else key: value for key, value in yaml.safe_load(file.read_text()).items()}


@pytest.fixture
def workflow(project):
    return lambda name: load(project / JOBS[name].workflow.file)


def nox_step(job):
    return next(step for step in job["steps"] if step.get("id") == "nox")


def holds(condition, cancelled=False, event="schedule", **needs):
    """Evaluate a job's `if`. Each of `needs` is a result and outputs."""
    python = condition.strip("${} ").replace("&&", " and ").replace("||", " or ").replace("!c", "not c")
    needed = {
        name: SimpleNamespace(result=result, outputs=SimpleNamespace(**outputs))
        for name, (result, outputs) in needs.items()
    }
    contexts = {"github": SimpleNamespace(event_name=event), "needs": SimpleNamespace(**needed)}
    return eval(python, {"cancelled": lambda: cancelled, **contexts})


def test_the_committed_workflows_match_the_jobs(run, project):
    run("invoke", "workflows", "--check", cwd=project)


def test_the_committed_workflows_pass_the_linters(lint, project):
    lint(project)


def test_every_action_is_pinned_to_a_commit(project):
    texts = "".join(file.read_text() for file in project.glob(".github/**/*.yml"))
    actions = re.findall(r"uses: (?!\./)(\S+)", texts)
    assert actions and all(re.search(r"@[0-9a-f]{40}$", action) for action in actions)


@pytest.mark.parametrize(
    ("name", "triggers", "settings"),
    [
        ("precompile_ops", GATED, {"runs-on": "ubuntu-24.04", "container": {"image": CUDA_IMAGE}}),
        ("cpu_torch_latest", GATED, {"runs-on": "ubuntu-24.04"}),
        (
            "nv_megatron",
            {
                "pull_request": {"paths-ignore": ["docs/**", "blogs/**", *V2]},
                "merge_group": QUEUE,
                "schedule": DAILY,
            },
            {"runs-on": ["self-hosted", "nvidia", "cu116", "v100"]},
        ),
        (
            "aws_torch_latest_full",
            {"workflow_dispatch": None, "schedule": [{"cron": "0 8 * * *"}]},
            {
                "runs-on": ["self-hosted", "gpu-ci", "gpu-l40s", "l40s-4gpu", "aws"],
                "timeout-minutes": 180,
                "container": {
                    "image": CUDA_IMAGE,
                    "volumes": ["/mnt/aio:/mnt/aio"],
                    "options": "--gpus all --shm-size 32G",
                },
            },
        ),
    ],
)
def test_triggers_and_runners_are_upstreams(workflow, name, triggers, settings):
    written = workflow(name)["on"]
    assert {
        event: None if event == "workflow_dispatch" else value for event, value in written.items()
    } == triggers
    assert workflow(name)["jobs"][name].items() >= settings.items()


def test_path_lists_ports_and_mounts_reach_the_yaml(workflow):
    for name in ("nv_a6000", "ascend_npu"):
        data, written = JOBS[name].workflow, workflow(name)
        container = written["jobs"][name]["container"]
        assert written["on"]["pull_request"] == {"paths": [*data.triggers.pull_request.paths, *OWN_PATHS]}
        assert (container["image"], container["ports"]) == (data.container.image, [80])
        assert container.get("volumes", []) == list(data.container.volumes)
        assert container["options"] == " ".join(data.container.options)


@pytest.mark.parametrize("name", JOBS)
def test_no_container_has_an_option_that_github_does_not_support(workflow, name):
    options = workflow(name)["jobs"][name].get("container", {}).get("options", "")
    assert not re.search("--net|--entrypoint", options)


@pytest.mark.parametrize("options", [("--network host",), ("--gpus all --net=host",), ("--network", "none")])
def test_a_containers_own_network_is_left_to_the_runner(options):
    job = JOBS["ascend_npu"]
    container = Container("image", options=(*options, "--shm-size 1g"))
    text = render_files([replace(job, workflow=replace(job.workflow, container=container))])[
        job.workflow.file
    ]
    assert "--net" not in text and "--shm-size 1g" in text


@pytest.mark.parametrize("name", JOBS)
def test_a_workflow_is_short_and_only_calls_nox(workflow, project, name):
    written, inputs = workflow(name), JOBS[name].workflow.triggers.inputs
    assert len((project / JOBS[name].workflow.file).read_text().splitlines()) <= 60 + 7 * len(inputs)
    assert written["concurrency"] == {
        "group": "${{ github.workflow }}-${{ github.ref }}",
        "cancel-in-progress": True,
    }
    work, finish = nox_step(written["jobs"][name]), written["jobs"][name]["steps"][-1]
    assert work["run"].split()[:4] == ["exec", "nox", "-s", name]
    assert "${{" not in work["run"]
    assert finish["if"].startswith("always()")
    assert set(written["permissions"].values()) == {"read"}
    writers = [key for key, job in written["jobs"].items() if "write" in job.get("permissions", {}).values()]
    assert writers == (["issue"] if "schedule" in written["on"] else [])


@pytest.mark.parametrize(
    ("name", "gate", "output"),
    [
        ("precompile_ops", "check_paths", "should_run"),
        ("aws_torch_latest_full", "check_changes", "has_changes"),
    ],
)
def test_only_a_working_gate_can_skip_a_job(workflow, name, gate, output):
    condition = workflow(name)["jobs"][name]["if"]
    cases = itertools.product(("success", "failure", "cancelled", "skipped"), ("true", "false", ""))
    skipping = [case for case in cases if not holds(condition, **{gate: (case[0], {output: case[1]})})]
    assert skipping == [("success", "false")]
    assert not holds(condition, cancelled=True, **{gate: ("success", {output: "true"})})


def test_a_broken_paths_gate_fails_the_build(workflow, run, tmp_path):
    step = workflow("precompile_ops")["jobs"]["precompile_ops"]["steps"][0]
    assert holds(step["if"], check_paths=("failure", {}))
    assert not holds(step["if"], check_paths=("success", {}))
    run("sh", "-c", step["run"], cwd=tmp_path, status=1)


def test_only_scheduled_runs_that_happened_reach_the_issue(workflow):
    condition = workflow("nv_megatron")["jobs"]["issue"]["if"]
    results = ("success", "failure", "cancelled", "skipped")
    assert [holds(condition, nv_megatron=(result, {})) for result in results] == [True, True, True, False]
    assert not holds(condition, event="pull_request", nv_megatron=("failure", {}))
    assert not holds(condition, cancelled=True, nv_megatron=("cancelled", {}))


def set_up_step(job):
    return next(step for step in job["steps"] if step.get("uses", "").endswith("dsci-setup"))


@pytest.mark.parametrize("name", JOBS)
def test_only_a_scheduled_run_on_a_runner_without_pull_requests_can_write_the_remote_cache(workflow, name):
    expression = set_up_step(workflow(name)["jobs"][name])["with"]["remote-cache"]
    for context in ("secrets", "vars"):
        expression = expression.replace(f"{context}.DSCI_REMOTE_CACHE", repr(context))
    for event in ("pull_request", "merge_group", "workflow_dispatch"):
        assert holds(expression, event=event) == "vars"
    writes = name in ("formatting", "no_torch", "precompile_ops", "python_install")
    assert holds(expression, event="schedule") == ("secrets" if writes else "vars")


def test_a_workflows_variables_reach_the_set_up_too(workflow):
    job = workflow("aws_torch_latest_full")["jobs"]["aws_torch_latest_full"]
    assert set_up_step(job)["env"] == {"DSCI_SCRATCH": "/mnt/aio"}
    assert nox_step(job)["env"]["DSCI_SCRATCH"] == "/mnt/aio"


def test_large_files_replace_the_pointers_of_the_first_checkout(project):
    system, checkout, replace, *_ = load(project / ".github/actions/dsci-setup/action.yml")["runs"]["steps"]
    assert "git-lfs" in system["env"]["PACKAGES"] and checkout["with"]["lfs"] == "${{ inputs.lfs }}"
    assert (replace["if"], replace["run"]) == ("inputs.lfs == 'true'", "git lfs checkout")


def test_setup_uv_leaves_the_annotations_to_the_report(project):
    steps = load(project / ".github/actions/dsci-setup/action.yml")["runs"]["steps"]
    (setup_uv,) = (step for step in steps if step.get("uses", "").startswith("astral-sh/setup-uv@"))
    assert setup_uv["with"]["add-problem-matchers"] is False


def test_an_input_reaches_nox_as_text_and_nox_replaces_the_shell(workflow, run, tmp_path):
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
def test_the_event_and_its_inputs_choose_the_versions(workflow, run, tmp_path, event, inputs, versions, refs):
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


def test_each_pythons_check_is_reported_also_when_the_gate_skips(workflow):
    job = workflow("python_install")["jobs"]["python_install"]
    assert job["strategy"]["matrix"] == {"python": ["3.10", "3.11", "3.12"]}
    for answer, steps in (("false", 0), ("true", 4)):
        gate = {"check_paths": ("success", {"should_run": answer})}
        assert holds(job["if"], **gate)
        assert sum(holds(step["if"].replace("always()", "True"), **gate) for step in job["steps"]) == steps


@pytest.mark.parametrize("changed", [".dsci/requirements/stacks/nv_a6000.txt", ".github/deepspeed-ci.txt"])
def test_a_change_of_jobs_or_pins_alone_starts_every_workflow_of_pull_requests(changed):
    workflows = [job.workflow for job in JOBS.values() if job.workflow.triggers.pull_request]
    assert [item.name for item in workflows if not on_pull_request(item, [changed]).run] == []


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
