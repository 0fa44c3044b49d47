"""Giving a gate's verdict to the person or the runner that asked."""

import os
from collections.abc import Callable

from dsci.github.filters import Verdict
from dsci.model.errors import Failure
from dsci.report.plain import one_line, without_commands


def answer(job: str, output: str, judge: Callable[[], Verdict]) -> None:
    """Print the verdict, and write it as the step's `output`. If there is none, the job runs."""
    try:
        verdict = judge()
    except Failure as doubt:
        warning = _inert(f"The gate of {job} cannot tell. {doubt}")
        in_actions = os.environ.get("GITHUB_ACTIONS") == "true"
        print(f"::warning::{warning.replace('%', '%25')}" if in_actions else f"Warning: {warning}")
        verdict = Verdict(True, "any doubt means run")
    print(_inert(f"{'Run' if verdict.run else 'Skip'} {job}: {verdict.reason}."))
    assignment = f"{output}={'true' if verdict.run else 'false'}"
    print(assignment)
    if path := os.environ.get("GITHUB_OUTPUT"):
        with open(path, "a") as outputs:
            print(assignment, file=outputs)


def _inert(text: str) -> str:
    return without_commands(one_line(text))
