"""Showing a Failure as a message, not a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager

from invoke.context import Context

from dsci.model.errors import Failure, as_failure


@contextmanager
def plain_errors() -> Iterator[None]:
    """For invoke tasks: exit with status 1 and the message on standard error."""
    try:
        yield
    except (Failure, OSError) as error:
        raise SystemExit(str(as_failure(error))) from None


def refuse_dry(context: Context) -> None:
    """invoke takes its own --dry after any task's name, and it holds back only shell commands."""
    if context.config.run.dry:
        raise SystemExit("This task has no dry run. Without --dry it writes its files.")
