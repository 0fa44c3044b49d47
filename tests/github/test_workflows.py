"""What the generated workflows say."""

import itertools
import re
from dataclasses import replace

import pytest
from support.rig import PROJECT
from support.workflows import JOBS, holds, load, nox_step, workflow

from dsci.github.filters import on_pull_request
from dsci.github.render import render_files
from dsci.model.workflow import OWN_PATHS, Container

DAILY = [{"cron": "0 0 * * *"}]
QUEUE = {"branches": ["master"]}
V2 = ["deepspeed/inference/v2/**", "tests/unit/inference/v2/**"]
GATED = {"workflow_dispatch": None, "pull_request": None, "merge_group": QUEUE, "schedule": DAILY}
CUDA_IMAGE = "nvidia/cuda:12.6.3-devel-ubuntu22.04"


def test_every_action_is_pinned_to_a_commit():
    texts = "".join(file.read_text() for file in PROJECT.glob(".github/**/*.yml"))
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
def test_triggers_and_runners_are_upstreams(name, triggers, settings):
    written = workflow(name)["on"]
    assert {
        event: None if event == "workflow_dispatch" else value for event, value in written.items()
    } == triggers
    assert workflow(name)["jobs"][name].items() >= settings.items()


def test_path_lists_ports_and_mounts_reach_the_yaml():
    for name in ("nv_a6000", "ascend_npu"):
        data, written = JOBS[name].workflow, workflow(name)
        container = written["jobs"][name]["container"]
        assert written["on"]["pull_request"] == {"paths": [*data.triggers.pull_request.paths, *OWN_PATHS]}
        assert (container["image"], container["ports"]) == (data.container.image, [80])
        assert container.get("volumes", []) == list(data.container.volumes)
        assert container["options"] == " ".join(data.container.options)


@pytest.mark.parametrize("name", JOBS)
def test_no_container_has_an_option_that_github_does_not_support(name):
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
def test_a_workflow_only_calls_nox(name):
    written = workflow(name)
    assert written["concurrency"] == {
        "group": "${{ github.workflow }}-${{ github.ref }}",
        "cancel-in-progress": True,
    }
    work, finish = nox_step(written["jobs"][name]), written["jobs"][name]["steps"][-1]
    assert re.fullmatch(rf'exec nox -s {name}( -- --(python|shard) "\$\w+(/\d+)?")?', work["run"])
    assert finish["if"].startswith("always()")
    assert set(written["permissions"].values()) == {"read"}
    writers = [key for key, job in written["jobs"].items() if "write" in job.get("permissions", {}).values()]
    expected = {"publish": JOBS[name].workflow.has_use_map, "issue": "schedule" in written["on"]}
    assert writers == [key for key, is_there in expected.items() if is_there]


def test_every_workflow_and_every_command_is_short():
    for file in PROJECT.glob(".github/**/*.yml"):
        assert file.parent.name != "workflows" or len(file.read_text().splitlines()) <= 65, file
        written = load(file)
        parts = written["jobs"].values() if "jobs" in written else [written["runs"]]
        commands = "\n".join(step.get("run", "") for part in parts for step in part.get("steps", ()))
        assert "${{" not in commands and all(len(f"run: {line}") <= 92 for line in commands.splitlines()), (
            file
        )


@pytest.mark.parametrize(
    ("name", "gate", "output"),
    [
        ("precompile_ops", "check_paths", "should_run"),
        ("aws_torch_latest_full", "check_changes", "has_changes"),
    ],
)
def test_only_a_working_gate_can_skip_a_job(name, gate, output):
    condition = workflow(name)["jobs"][name]["if"]
    cases = itertools.product(("success", "failure", "cancelled", "skipped"), ("true", "false", ""))
    skipping = [case for case in cases if not holds(condition, **{gate: (case[0], {output: case[1]})})]
    assert skipping == [("success", "false")]
    assert not holds(condition, cancelled=True, **{gate: ("success", {output: "true"})})


def test_only_scheduled_runs_that_happened_reach_the_issue():
    condition = workflow("nv_megatron")["jobs"]["issue"]["if"]
    results = ("success", "failure", "cancelled", "skipped")
    assert [holds(condition, nv_megatron=(result, {})) for result in results] == [True, True, True, False]
    assert not holds(condition, event="pull_request", nv_megatron=("failure", {}))
    assert not holds(condition, cancelled=True, nv_megatron=("cancelled", {}))


def set_up_step(job):
    return next(step for step in job["steps"] if step.get("uses", "").endswith("dsci-setup"))


@pytest.mark.parametrize("name", JOBS)
def test_only_a_scheduled_run_on_a_runner_without_pull_requests_can_write_the_remote_cache(name):
    expression = set_up_step(workflow(name)["jobs"][name])["with"]["remote-cache"]
    for context in ("secrets", "vars"):
        expression = expression.replace(f"{context}.DSCI_REMOTE_CACHE", repr(context))
    for event in ("pull_request", "merge_group", "workflow_dispatch"):
        assert holds(expression, event=event) == "vars"
    writes = name in ("formatting", "no_torch", "precompile_ops", "python_install")
    assert holds(expression, event="schedule") == ("secrets" if writes else "vars")


def test_a_workflows_variables_reach_the_set_up_too():
    job = workflow("aws_torch_latest_full")["jobs"]["aws_torch_latest_full"]
    assert set_up_step(job)["env"] == {"DSCI_SCRATCH": "/mnt/aio"}
    assert nox_step(job)["env"]["DSCI_SCRATCH"] == "/mnt/aio"


def test_large_files_replace_the_pointers_of_the_first_checkout():
    system, checkout, replace, *_ = load(PROJECT / ".github/actions/dsci-setup/action.yml")["runs"]["steps"]
    assert "git-lfs" in system["env"]["PACKAGES"] and checkout["with"]["lfs"] == "${{ inputs.lfs }}"
    assert (replace["if"], replace["run"]) == ("inputs.lfs == 'true'", "git lfs checkout")


def test_a_second_checkout_keeps_the_history_that_the_first_one_fetched():
    checkout = load(PROJECT / ".github/actions/dsci-setup/action.yml")["runs"]["steps"][1]
    assert checkout["with"]["fetch-depth"] == "${{ inputs.fetch-depth }}"
    assert set_up_step(workflow("dco")["jobs"]["dco"])["with"]["fetch-depth"] == "0"


def test_setup_uv_leaves_the_annotations_to_the_report():
    steps = load(PROJECT / ".github/actions/dsci-setup/action.yml")["runs"]["steps"]
    (setup_uv,) = (step for step in steps if step.get("uses", "").startswith("astral-sh/setup-uv@"))
    assert setup_uv["with"]["add-problem-matchers"] is False


def test_each_pythons_check_is_reported_also_when_the_gate_skips():
    job = workflow("python_install")["jobs"]["python_install"]
    assert job["strategy"]["matrix"] == {"python": ["3.10", "3.11", "3.12"]}
    for answer, steps in (("false", 0), ("true", 3)):
        gate = {"check_paths": ("success", {"should_run": answer})}
        assert holds(job["if"], **gate)
        assert sum(holds(step["if"], **gate) for step in job["steps"][:-1]) == steps


@pytest.mark.parametrize("changed", [".dsci/requirements/stacks/nv_a6000.txt", ".github/deepspeed-ci.txt"])
def test_a_change_of_jobs_or_pins_alone_starts_every_workflow_of_pull_requests(changed):
    workflows = [job.workflow for job in JOBS.values() if job.workflow.triggers.pull_request]
    assert [item.name for item in workflows if not on_pull_request(item, [changed]).run] == []
