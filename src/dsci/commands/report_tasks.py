"""`invoke report`."""

import signal
import sys
from typing import TYPE_CHECKING

from invoke.context import Context
from invoke.tasks import task

from dsci.commands.errors import plain_errors
from dsci.model.errors import Failure

if TYPE_CHECKING:
    from dsci.store.home import Home


@task(
    help={
        "run": "A run's id or the start of one, a job's name, or a folder from CI. Default: the latest run.",
        "format": "text (default), markdown, html or json.",
        "check": "Exit with status 1 unless the run passed.",
        "list": "List the recent runs instead, a line each. With --run JOB, those of that job.",
    }
)
def report(
    context: Context, run: str = "", format: str = "text", check: bool = False, list: bool = False
) -> None:
    """Show what a run did, what broke, and what changed since the last green run."""
    from dsci.host.actions import in_actions
    from dsci.report.annotations import loss_annotations
    from dsci.report.formats import parse_format, print_no_runs, print_summary
    from dsci.report.locate import find_run
    from dsci.report.summary import summarize
    from dsci.store.home import Home

    # `invoke report | head` should end quietly.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    with plain_errors():
        format = parse_format(format)
        home = Home.locate()
        if list:
            if check or format != "text":
                raise Failure("--list only lists, so it takes neither --check nor --format.")
            return _list_runs(home, run)
        folder = find_run(home, run)
        summary = summarize(home, folder) if folder else None
        if summary:
            print_summary(summary, format)
            if check and in_actions():
                # Only the merged report knows which tests no shard has. Standard output is the report's.
                for annotation in loss_annotations(summary):
                    print(annotation, file=sys.stderr)
        else:
            print_no_runs(home, format)
    if check and not (summary and summary.record.status == "passed"):
        raise SystemExit(1)


def _list_runs(home: "Home", job: str) -> None:
    from dsci.report.listing import recent_runs

    lines = recent_runs(home, job.strip().lower().replace("-", "_"))
    print("\n".join(lines) or f"There are no runs{f' of {job}' if job else ''} in {home.runs}.")
