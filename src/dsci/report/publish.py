"""Reporting at the end of a job."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from dsci.host import console
from dsci.host.actions import in_actions
from dsci.host.files import write_atomically
from dsci.report.annotations import annotations
from dsci.report.deleted_tests import note_test_files
from dsci.report.history import accept_losses_of_every_kind, past_of, remember
from dsci.report.html import render_html
from dsci.report.markdown import render_markdown
from dsci.report.results import load_results
from dsci.report.summary import Summary, summarize_results
from dsci.report.text import print_verdict
from dsci.store.failures import remember_failures
from dsci.store.home import Home
from dsci.store.system_errors import explain_system_error

PAGE = "report.html"
STEP_SUMMARY_BYTES = 1 << 20


def publish(
    home: Home,
    folder: Path,
    verbose: bool = True,
    show: Callable[[Summary], None] | None = None,
    with_page: bool = True,
) -> Summary:
    """Call it once the record is final. A cancelled job has little time, so the verdict comes first.

    `show` prints the verdict in another form than the usual one.
    """
    results = load_results(folder)
    past = past_of(home, folder, results.record)
    with _writing("the list of test files"):
        note_test_files(results, past.expected.files)
    summary = summarize_results(results, past)
    (show or partial(print_verdict, verbose=verbose))(summary)
    if in_actions():
        for annotation in annotations(summary):
            console.show(annotation)
        with _writing("the step summary"):
            _append_step_summary(summary)
    with _writing("the job's history"):
        remember(home, results, past)
        remember_failures(home, results.record, results.cases)
        if results.record.accepts_loss and in_actions():
            # A manual run cannot have the schedule's options, so it accepts for the schedule too.
            accept_losses_of_every_kind(home, results.record.job)
    if with_page and summary.record.status != "cancelled":
        with _writing(PAGE):
            write_atomically(folder / PAGE, render_html(summary).encode())
    return summary


@contextmanager
def _writing(what: str) -> Iterator[None]:
    """A full disk must not replace the job's own verdict."""
    try:
        yield
    except OSError as error:
        print(f"Could not write {what}. {explain_system_error(error)}", file=sys.stderr)


def _append_step_summary(summary: Summary) -> None:
    if name := os.environ.get("GITHUB_STEP_SUMMARY"):
        markdown = f"\n{render_markdown(summary)}".encode()
        with open(name, "ab") as file:
            # GitHub drops a summary that is too big, and with it what others wrote there.
            if file.tell() + len(markdown) > STEP_SUMMARY_BYTES:
                raise OSError("it would pass GitHub's limit of 1 MiB")
            file.write(markdown)
