"""`invoke bisect`."""

from invoke.context import Context
from invoke.tasks import task

from dsci.commands.errors import plain_errors, refuse_dry
from dsci.model.names import split_options


@task(
    help={
        "job": "The job that is red.",
        "good": "Not the last green run, but REF, COMPANION=REF, PACKAGE==VERSION or a run. May repeat.",
        "bad": "The same, instead of the last red run.",
        "options": "The job's options and pytest's, as one string: '--ranks 2 -- unit/comm'.",
        "format": "text (default), markdown or json.",
        "fresh": "Forget the trials of an earlier start.",
    },
    iterable=["good", "bad"],
    auto_shortflags=False,
)
def bisect(
    context: Context,
    job: str,
    good: list[str] | None = None,
    bad: list[str] | None = None,
    options: str = "",
    format: str = "text",
    fresh: bool = False,
) -> None:
    """Find the commit or the release that broke a job."""
    from dsci.commands import bisect_job

    refuse_dry(context)
    with plain_errors():
        arguments = split_options(options)
    bisect_job.bisect(job, good or [], bad or [], arguments, format, fresh)
