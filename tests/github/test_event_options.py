"""The options that a job takes from GitHub's event."""

import json
from dataclasses import replace

import pytest
from support.workflows import JOBS, nox_step, workflow

from dsci.commands.errors import explain
from dsci.github.event_options import runs_for_event
from dsci.model.errors import Failure
from dsci.model.options import Options, parse_options

JOB = JOBS["cpu_torch_latest"]
FORM = {field.name: field.default for field in JOB.workflow.triggers.inputs} | {"torch_preset": "2.8.0-cpu"}
TORCH = (("torch", "2.8.0"),)


@pytest.fixture
def options_for(tmp_path, monkeypatch):
    """With the variables of the job's own step."""

    def options_for(event, job=JOB, **payload):
        (tmp_path / "event.json").write_text(json.dumps(payload))
        runner = {"GITHUB_EVENT_NAME": event, "GITHUB_EVENT_PATH": tmp_path / "event.json"}
        for name, value in (nox_step(workflow(job.name)["jobs"][job.name])["env"] | runner).items():
            monkeypatch.setenv(name, str(value))
        return [parse_options(job, words) for words in runs_for_event(job)]

    return options_for


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        (None, {}),
        (FORM, {"versions": TORCH, "refs": (("transformers", "main"),)}),
        (FORM | {"transformers_ref": ""}, {"versions": TORCH, "refs": (("transformers", "main"),)}),
        (
            FORM | {"transformers_source": "pypi", "transformers_version": " 5.0.0"},
            {"versions": (*TORCH, ("transformers", "5.0.0"))},
        ),
        ({"accept_loss": "true"}, {"accept_loss": True}),
        ({"accept_loss": True}, {"accept_loss": True}),
        ({"accept_loss": "false"}, {}),
    ],
)
def test_the_form_of_a_manual_run(options_for, inputs, expected):
    assert options_for("workflow_dispatch", inputs=inputs) == [Options(**expected)]


@pytest.mark.parametrize("typed", ['x"; touch y $(id)', "--source=/", "main --offline"])
def test_an_input_stays_one_value(options_for, typed):
    with pytest.raises(Failure, match="ref"):
        options_for("workflow_dispatch", JOBS["nv_a6000"], inputs={"mii_branch": typed})


def test_a_version_brings_no_second_pin_and_its_refusal_is_no_command(options_for, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    inputs = {"transformers_source": "pypi", "transformers_version": "5.0,torch==2.7,##[error]"}
    with pytest.raises(Failure, match="more than one value") as refusal:
        options_for("workflow_dispatch", inputs=inputs)
    assert "##[" not in explain(refusal.value)


def test_a_choice_that_the_job_no_longer_has_is_named(options_for):
    with pytest.raises(Failure, match=r"torch_preset is '1.0-cpu', which is none of .*2.8.0-cpu"):
        options_for("workflow_dispatch", inputs={"torch_preset": "1.0-cpu"})


def test_the_schedule_tries_the_newest_transformers_and_then_records_with_the_pins(options_for):
    assert options_for("schedule") == [
        Options(refs=(("transformers", "HEAD"),)),
        Options(record_use=True, ranks=4),
    ]


def test_pull_requests_leave_tests_out_only_by_choice(options_for):
    request = {"pull_request": {"base": {"sha": "abc"}, "head": {"sha": "def"}}}
    selecting = replace(JOB, workflow=replace(JOB.workflow, selects_tests=True))
    assert options_for("pull_request", **request) == options_for("merge_group", selecting) == [Options()]
    assert options_for("pull_request", selecting, **request) == [Options(changed="abc")]


def test_a_workflow_that_spells_out_its_options_gets_no_others(monkeypatch):
    monkeypatch.setenv("GITHUB_EVENT_NAME", "schedule")
    assert runs_for_event(JOB) == [[]]
