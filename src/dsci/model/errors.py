"""The one error that users see."""

import errno
from dataclasses import dataclass


@dataclass
class Cause:
    """Why something failed. `file` is relative to the root of the source under test."""

    message: str
    cure: str = ""
    detail: str = ""
    file: str = ""
    line: int = 0
    step: str = ""


class Failure(Exception):
    """Something went wrong that has a plain explanation, so it needs no traceback."""

    def __init__(
        self, message: str, cure: str = "", *, detail: str = "", file: str = "", line: int = 0
    ) -> None:
        super().__init__(f"{message}\n{cure}" if cure else message)
        self.cause = Cause(message=message, cure=cure, detail=detail, file=file, line=line)


class UsageError(Failure):
    """The command was typed wrongly. That says nothing about the source, so no run is stored."""


def as_failure(error: Exception) -> Failure:
    """Make a Failure of a system error, whose own message says enough."""
    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
        return Failure(str(error), "Free some space: `dsci clean` shows what DSCI_HOME holds.")
    return Failure(str(error))


class Cancelled(BaseException):
    """A signal asked the run to stop. Like KeyboardInterrupt, `except Exception` lets it through."""


class OutOfTime(BaseException):
    """The job's deadline passed. No retry or later phase may swallow it."""
