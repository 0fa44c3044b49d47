"""What the issue of a failing scheduled run says."""

import re
from pathlib import Path

from dsci.github.failure_kind import failure_kinds
from dsci.model.errors import Failure
from dsci.report.locate import runs_under
from dsci.report.markdown import MOST_BYTES, render_markdown
from dsci.report.summary import Summary, summarize
from dsci.store.home import Home
from dsci.store.runs import BISECTION

# What follows may quote the tests' output, which must not be read back as the issue's own words.
_END_OF_HEAD = "<!-- report -->"
_EARLIER = "An earlier night's bisection: "
_CULPRIT = r"\*\*(?:Culprits?:|Skipped trials hide the culprit\.) .*\*\*"
_MOST_EARLIER = 3
_NO_RUN = "It left no run folder, so it probably failed before nox started."


def failure_text(result: str, run: Path | None, earlier_text: str) -> str:
    """`earlier_text` is the issue as it stands. The culprits that it names are kept."""
    runs = runs_under(run) if run and run.is_dir() else []
    summary, report = _read_run(run) if run and runs else (None, _NO_RUN)
    files = (one / BISECTION for one in runs)
    bisection = next((file.read_text("utf-8", "replace") for file in files if file.is_file()), "")
    conclusion = bisection.strip().rpartition("\n")[2]
    earlier_head = earlier_text.replace("\r\n", "\n").partition(_END_OF_HEAD)[0]
    earlier = re.findall(rf"^(?:{_EARLIER})?({_CULPRIT})$", earlier_head, re.MULTILINE)
    head = [
        f"**What failed: {' and '.join(failure_kinds(result, summary))}.**",
        conclusion,
        *(_EARLIER + line for line in [line for line in earlier if line != conclusion][:_MOST_EARLIER]),
        "Later failures replace this text, and a green run closes the issue.",
    ]
    if len(bisection) + len(report) > MOST_BYTES:
        report = "The run's own report does not fit here. It is in the run's summary."
    return "\n\n".join(filter(None, [*head, _END_OF_HEAD, bisection[:MOST_BYTES], report]))


def _read_run(run: Path) -> tuple[Summary | None, str]:
    """The summary, if it shows the failure, and the report."""
    try:
        summary = summarize(Home.locate(), run)
    except Failure as error:
        print(error)
        return None, "Its run folder cannot be read."
    if summary.record.status == "passed":
        # They are another job's of the matrix, an earlier attempt's, or from before the step that failed.
        return None, "Its uploaded runs do not show the failure, so look in its log at the steps around nox."
    return summary, render_markdown(summary)
