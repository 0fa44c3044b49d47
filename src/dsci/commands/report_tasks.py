"""`invoke report`."""

import signal
import sys

from invoke.context import Context
from invoke.tasks import task

from dsci.commands.errors import plain_errors


@task(
    help={
        "run": "A run's id or the start of one, a job's name, or a folder from CI. Default: the latest run.",
        "format": "text (default), markdown, html or json.",
        "check": "Exit with status 1 unless the run passed.",
    }
)
def report(context: Context, run: str = "", format: str = "text", check: bool = False) -> None:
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
