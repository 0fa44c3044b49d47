"""Whatever tests and tools write must never act on a terminal, a browser or GitHub."""

import json
import random
import re
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from dsci.model.record import Cause, Compilation, OpResult, StepResult
from dsci.report.html import render_html
from dsci.report.json_report import render_json
from dsci.report.markdown import render_markdown
from dsci.report.summary import summarize
from dsci.report.text import print_report

MARKUP = [
    *("<img src=x>", "</script>", "<!--", '">', "&amp;", "[red]", "[/bold]", "[a](b)", "![a](b)", "{{ 1 }}"),
    *("`", "```", "~~", "**", "_a_", "|", "\\", "# ", "- ", "1. ", "> ", "@team", ":smile:", "$x$"),
    *("::error::x", "##[error]x", "x"),
]
BREAKS = ["\n", "\r", "\n  ", "#x1B[31m"]
CONTROLS = ["\x1b[2J", "\x1b]0;title\x07", "\x1bc", "\x9b", "\x00", "\x08", "\u202e"]
PAGE_TAGS = {
    "html",
    "head",
    "meta",
    "title",
    "style",
    "body",
    "header",
    "section",
    "script",
    "noscript",
    "div",
}
PAGE_TAGS |= {"span", "i", "input", "select", "option", "button", "details", "summary", "h1"}
TEXT_TAGS = {
    "h2",
    "h3",
    "p",
    "strong",
    "pre",
    "code",
    "ul",
    "li",
    "table",
    "thead",
    "tbody",
    "tr",
    "th",
    "td",
}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = [], set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture(params=range(25))
def summary(request, store):
    pick = random.Random(request.param)

    def noise(pieces=MARKUP + BREAKS + CONTROLS):
        return "".join(pick.choices(pieces, k=6))

    # XML cannot hold control characters.
    tests = {
        f"a.py::t{n}[{noise(MARKUP)}]": f"{outcome}: {noise(MARKUP)}{noise(MARKUP + BREAKS)}"
        for n, outcome in enumerate(["failed", "failed", "skipped", "flaky"])
    }
    folder = store.add(
        tests,
        causes=[Cause(noise(), noise(), noise(), noise(), step=noise()) for _ in range(2)],
        notes=[noise(MARKUP).strip(), noise()],
        steps=[StepResult(noise(), "failed")],
        ops=[OpResult(noise(), problems=[noise()])],
        compilations=[Compilation(noise(), noise(), "failed")],
        toolchain={noise(): noise()},
    )
    return summarize(store.home, folder)


def assert_inert(output):
    assert not re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]|##\[|^\s*::", output, re.MULTILINE)


def test_in_every_format(summary, capsys):
    note, name = summary.record.notes[0], summary.cases[0].id

    print_report(summary)
    assert_inert(text := capsys.readouterr().out)
    assert note.replace("##[", "##\\[") in text

    assert_inert(report := render_json(summary))
    assert json.loads(report)["notes"] == summary.record.notes

    assert_inert(markdown := render_markdown(summary))
    page = Page(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown))
    assert set(page.tags) <= TEXT_TAGS and page.tags.count("h2") == 1
    assert note in (shown := "".join(page.texts)) and name in shown

    assert_inert(html := render_html(summary))
    page = Page(html)
    assert set(page.tags) <= TEXT_TAGS | PAGE_TAGS and page.tags.count("script") == 2
    assert not page.attributes & {"src", "href"}
    assert note in page.texts
    table = json.loads(next(text for text in page.texts if text.startswith('{"rows"')))
    assert [row[0] for row in table["rows"]] == [case.id for case in summary.cases]
