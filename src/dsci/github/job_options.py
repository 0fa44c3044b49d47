"""The options that a workflow gives its job. Variables carry their values, so that no shell parses those."""

import json
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from dsci.model.job import Job
from dsci.model.workflow import Input


@dataclass(frozen=True)
class PassedOption:
    # For the `run:` line.
    words: str
    variable: str
    # GitHub's expression for the variable. Where it gives nothing, the words vanish.
    expression: str


def passed_options(job: Job) -> Iterator[PassedOption]:
    workflow = job.workflow
    for field in workflow.triggers.inputs:
        if field.option:
            variable = f"INPUT_{field.name.upper().replace('-', '_')}"
            yield _if_set(variable, f'{field.option}="${variable}"', _value_of(field))
    if scheduled := scheduled_options(job):
        yield _if_set("SCHEDULED", shlex.join(scheduled), "github.event_name == 'schedule' || ''")
    if workflow.selects_tests:
        yield _if_set("BASE", '--changed="$BASE"', "github.event.pull_request.base.sha")
    if workflow.split_pythons:
        yield PassedOption('--python "$JOB_PYTHON"', "JOB_PYTHON", "matrix.python")
    if workflow.shards > 1:
        yield PassedOption(f'--shard "$SHARD/{workflow.shards}"', "SHARD", "matrix.shard")


def scheduled_options(job: Job) -> tuple[str, ...]:
    """A map of use only serves runs with its own pins. If the schedule leaves those, a second run records."""
    workflow = job.workflow
    return workflow.triggers.scheduled_options or (("--record-use",) if workflow.has_use_map else ())


def _if_set(variable: str, words: str, expression: str) -> PassedOption:
    return PassedOption(f"${{{variable}:+{words}}}", variable, expression)


def _value_of(field: Input) -> str:
    value = f"inputs.{field.name}"
    conditions = [f"inputs.{field.only_if[0]} == {_literal(field.only_if[1])}"] if field.only_if else []
    if field.choices:
        conditions.append(value)
        value = f"fromJSON({_literal(json.dumps(dict(field.choices)))})[{value}]"
    elif field.only_if and field.default:
        # The other field has asked for this one, so empty cannot mean "not given".
        value = f"({value} || {_literal(str(field.default))})"
    elif field.prefix:
        conditions.append(value)
    if field.prefix:
        value = f"format({_literal(field.prefix + '{0}')}, {value})"
    return " && ".join([*conditions, value]) + (" || ''" if conditions else "")


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
