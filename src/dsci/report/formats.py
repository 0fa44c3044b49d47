"""Printing a report in the format asked for."""

import json
import sys

from dsci.model.errors import Failure
from dsci.report.html import render_html
from dsci.report.json_report import render_json
from dsci.report.markdown import render_markdown
from dsci.report.summary import Summary
from dsci.report.text import print_report
from dsci.store.home import Home

_RENDERERS = {"markdown": render_markdown, "html": render_html, "json": render_json}
FORMATS = ("text", *_RENDERERS)


def parse_format(name: str) -> str:
    if name.strip().lower() not in FORMATS:
        raise Failure(f"There is no format {name!r}.", f"The formats are: {', '.join(FORMATS)}.")
    return name.strip().lower()


def print_summary(summary: Summary, format: str) -> None:
    if format == "text":
        print_report(summary)
    else:
        # These are files, and UTF-8 whatever the terminal's encoding is.
        sys.stdout.buffer.write(_RENDERERS[format](summary).encode())
        sys.stdout.buffer.flush()


def print_no_runs(home: Home, format: str) -> None:
    message = (
        f"There are no runs yet in {home.runs}.\n"
        "Start one with `nox -s JOB` or `dsci run JOB`; `dsci doctor` shows the jobs this machine can run."
    )
    print(json.dumps({"status": None, "message": message}) if format == "json" else message)
