"""Showing a Failure as a message, not a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager

from dsci.model.errors import Failure


@contextmanager
def plain_errors() -> Iterator[None]:
    """For invoke tasks: exit with status 1 and the message on standard error."""
    try:
        yield
    except (Failure, OSError) as error:
        raise SystemExit(str(error)) from None
