"""Giving a gate's verdict to the person or the runner that asked."""

from collections.abc import Callable

from dsci.github.filters import Verdict
from dsci.host.actions import in_actions, set_output
from dsci.model.errors import Failure
from dsci.report.plain import one_line, without_commands


def answer(job: str, output: str, judge: Callable[[], Verdict]) -> None:
    """Print the verdict, and write it as the step's `output`. If there is none, the job runs."""
    try:
        verdict = judge()
    except Failure as doubt:
        warning = _inert(f"The gate of {job} cannot tell. {doubt}")
        print(f"::warning::{warning.replace('%', '%25')}" if in_actions() else f"Warning: {warning}")
        verdict = Verdict(True, "any doubt means run")
    print(_inert(f"{'Run' if verdict.run else 'Skip'} {job}: {verdict.reason}."))
    value = "true" if verdict.run else "false"
    print(f"{output}={value}")
    set_output(output, value)


def _inert(text: str) -> str:
    return without_commands(one_line(text))
