"""The report as one web page that needs no other file."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from dsci.model.case import describe_tests
from dsci.model.record import Record
from dsci.report.outline import duration
from dsci.report.plain import one_line
from dsci.report.sections import headline, lead, sections
from dsci.report.summary import Summary

if TYPE_CHECKING:
    import jinja2

_ROWS = 60


@dataclass
class Bar:
    """`left` and `width` are percentages of the run's length."""

    label: str
    outcome: str
    seconds: float
    left: float
    width: float


@cache
def page_templates() -> "jinja2.Environment":
    # Imported late: a cancelled job publishes no page, and has no time to spare.
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "page"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    templates.filters.update(
        duration=duration, tests=describe_tests, line=one_line, kind=lambda block: type(block).__name__
    )
    return templates


def render_html(summary: Summary) -> str:
    record = summary.record
    length = _length(record)
    template = page_templates().get_template("report.html")
    page = template.render(
        summary=summary,
        record=record,
        headline=headline(summary),
        lead=lead(summary),
        sections=sections(summary, _ROWS),
        length=length,
        steps=[_bar(step.name, step.status, step.started, step.seconds, length) for step in record.steps],
        lanes=_compilation_lanes(record, length),
        longest=max(run.seconds for run in summary.history) or 1,
        tests=_test_table(summary),
    )
    # Printed in a job's log, the page must hold no commands for GitHub's runner.
    return re.sub(r"(?m)^(\s*)::", r"\1&#58;:", page).replace("##[", "#&#35;[")


def _length(record: Record) -> float:
    ends = [step.started + step.seconds for step in record.steps]
    ends += [compilation.started + compilation.seconds for compilation in record.compilations]
    return max([record.seconds, *ends]) or 1.0


def _bar(label: str, outcome: str, started: float, seconds: float, length: float) -> Bar:
    return Bar(
        one_line(label), outcome, seconds, round(100 * started / length, 2), round(100 * seconds / length, 2)
    )


def _compilation_lanes(record: Record, length: float) -> list[list[Bar]]:
    """Compilations that overlap in time go in different lanes, which shows how parallel the build was."""
    lanes: list[list[Bar]] = []
    free_at: list[float] = []
    for one in sorted(record.compilations, key=lambda one: one.started):
        lane = next((index for index, time in enumerate(free_at) if time <= one.started + 0.02), len(lanes))
        if lane == len(lanes):
            lanes.append([])
            free_at.append(0.0)
        lanes[lane].append(
            _bar(f"{one.extension}: {one.source}", one.outcome, one.started, one.seconds, length)
        )
        free_at[lane] = one.started + one.seconds
    return lanes


def _test_table(summary: Summary) -> dict[str, object]:
    """Rows as data, for the page to draw a few at a time. Texts that repeat are stored once."""
    texts: dict[str, int] = {}

    def index(text: str) -> int:
        return texts.setdefault(text, len(texts))

    rows = [
        (
            one_line(case.id),
            index("flaky" if case.flaky else "excused" if case.is_excused else case.outcome),
            round(case.seconds, 3),
            index(case.phase),
            index(case.flaky or case.message),
        )
        for case in summary.cases
    ]
    return {"rows": rows, "texts": [one_line(text) for text in texts]}
