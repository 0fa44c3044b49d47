"""Showing a Failure as a message, not a traceback."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from dsci.host.actions import in_actions
from dsci.host.secrets import Redactor
from dsci.model.errors import Failure, UsageError
from dsci.report.plain import without_commands
from dsci.store.system_errors import explain_system_error

if TYPE_CHECKING:
    # Importing invoke would slow the start of every job.
    from invoke.context import Context

# The exit status after Ctrl-C, as in a shell.
CANCELLED = 130


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn a Failure into exit status 1, with its message on standard error."""
    try:
        yield
    except (Failure, OSError) as error:
        raise SystemExit(explain(error)) from None


def explain(error: Failure | OSError) -> str:
    failure = error if isinstance(error, Failure) else explain_system_error(error)
    # No record keeps the failed command's output, so this is the only place to read it.
    detail = "" if isinstance(failure, UsageError) else failure.cause.detail
    text = Redactor(os.environ).text(f"{detail}\n{failure}".lstrip("\n"))
    # It may quote a manual run's input, or a program's output.
    return without_commands(text) if in_actions() else text


def refuse_dry(context: "Context") -> None:
    """invoke takes its own --dry after any task's name, and it holds back only shell commands."""
    if context.config.run.dry:
        raise SystemExit("This task has no dry run. Without --dry it writes its files.")
