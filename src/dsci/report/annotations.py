"""Errors that GitHub shows at their file and line."""

from dataclasses import replace
from itertools import chain, islice

from dsci.model.record import Cause
from dsci.report.loss_notice import HOW_TO_ACCEPT_ON_GITHUB, describe_loss
from dsci.report.outline import counted
from dsci.report.plain import one_line, plain
from dsci.report.summary import Summary

# GitHub drops a step's errors after the tenth.
MOST_ANNOTATIONS = 10
_MOST_CHARACTERS = 2000


def annotations(summary: Summary) -> list[str]:
    """One for each cause, not one for each test."""
    record = summary.record
    level = "warning" if record.status == "cancelled" else "error"
    causes = ((cause.step, replace(cause, detail=cause.cure)) for cause in record.causes)
    groups = (
        (
            f"{counted(len(group.tests), 'test')} failed",
            Cause(group.message, detail="\n".join(group.tests[:5]), file=group.file, line=group.line),
        )
        for group in summary.failures
    )
    return (
        loss_annotations(summary)
        + _flaky_annotations(summary)
        + [
            _command(level, f"{record.job}: {title}" if title else record.job, cause)
            for title, cause in islice(chain(causes, groups), MOST_ANNOTATIONS)
        ]
    )


def loss_annotations(summary: Summary) -> list[str]:
    loss = summary.loss
    if loss is None or loss.accepted:
        return []
    detail = "\n".join([*loss.tests[:5], HOW_TO_ACCEPT_ON_GITHUB])
    return [
        _command("warning", f"{summary.record.job}: lost tests", Cause(describe_loss(loss), detail=detail))
    ]


def _flaky_annotations(summary: Summary) -> list[str]:
    """One for each test, or for each few where GitHub would drop some. A loss may take one too."""
    lines = [f"{case.id} failed, then passed: {case.flaky}" for case in summary.flaky]
    count = min(len(lines), MOST_ANNOTATIONS - 1)
    title = f"{summary.record.job}: flaky"
    return [_command("warning", title, Cause("\n".join(lines[start::count]))) for start in range(count)]


def _command(level: str, title: str, cause: Cause) -> str:
    properties = {
        "file": cause.file,
        "line": str(cause.line) if cause.file and cause.line else "",
        "title": title,
    }
    listed = ",".join(
        f"{name}={_escape(one_line(value)).replace(':', '%3A').replace(',', '%2C')}"
        for name, value in properties.items()
        if value
    )
    message = plain(f"{cause.message}\n{cause.detail}"[:_MOST_CHARACTERS]).strip()
    return f"::{level} {listed}::{_escape(message)}"


def _escape(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
