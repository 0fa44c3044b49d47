"""The options that GitHub's event gives a job, so that its workflow only has to say `nox -s JOB`."""

import os
from collections.abc import Iterator, Mapping

from dsci.host.actions import event_name, read_event
from dsci.model.errors import Failure
from dsci.model.job import Job
from dsci.model.names import split_list
from dsci.model.workflow import Input, Workflow

# A step asks for them with this variable. The relock does not, nor do workflows that spell options out.
ASKED_BY = "DSCI_OPTIONS_FROM_EVENT"
ACCEPT_LOSS = "accept_loss"


def runs_for_event(job: Job) -> list[list[str]]:
    """The options of each run that the event asks for."""
    if not os.environ.get(ASKED_BY):
        return [[]]
    workflow = job.workflow
    match event_name():
        case "schedule":
            return scheduled_runs(workflow)
        case "workflow_dispatch":
            return [list(manual_options(job, read_event().inputs or {}))]
        case "pull_request" if workflow.selects_tests and (request := read_event().pull_request):
            return [[f"--changed={request.base.sha}"]]
    return [[]]


def scheduled_runs(workflow: Workflow) -> list[list[str]]:
    """Where the schedule or the map has options of its own, a second run records the map."""
    scheduled = list(workflow.triggers.scheduled_options)
    if not workflow.has_use_map:
        return [scheduled]
    recording = ["--record-use", *workflow.map_options]
    return [scheduled, recording] if scheduled or workflow.map_options else [recording]


def offers_accept_loss(job: Job) -> bool:
    return bool(job.all_phases) and all(field.name != ACCEPT_LOSS for field in job.workflow.triggers.inputs)


def manual_options(job: Job, inputs: Mapping[str, object]) -> Iterator[str]:
    form = {name: _as_text(value) for name, value in inputs.items()}
    for field in job.workflow.triggers.inputs:
        if field.option and (value := _value_of(field, form)):
            # As one word, so that no value can pass for another option.
            yield f"{field.option}={value}"
    if offers_accept_loss(job) and form.get(ACCEPT_LOSS) == "true":
        yield "--accept-loss"


def _as_text(value: object) -> str:
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value).strip()


def _value_of(field: Input, form: Mapping[str, str]) -> str:
    typed = form.get(field.name, "")
    if field.only_if:
        if form.get(field.only_if[0]) != field.only_if[1]:
            return ""
        # The other field has asked for this one, so empty cannot mean "not given".
        typed = typed or _as_text(field.default)
    if typed and field.choices:
        choices = dict(field.choices)
        if typed not in choices:
            raise Failure(
                f"The input {field.name} is {typed!r}, which is none of {', '.join(choices)}.",
                "If the workflow's form offers it, run `dsci workflows`.",
            )
        typed = choices[typed]
    elif field.prefix and len(split_list(typed)) > 1:
        # The option would take `5.0,torch==2.7` for two pins.
        raise Failure(f"The input {field.name} is {typed!r}, which is more than one value.")
    return typed and field.prefix + typed
