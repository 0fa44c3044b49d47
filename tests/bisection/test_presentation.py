from markdown_it import MarkdownIt

from dsci.bisection.conclusion import conclusion
from dsci.bisection.finding import Culprit, Finding
from dsci.bisection.presentation import render_markdown, render_text
from dsci.bisection.symptom import Symptom
from dsci.bisection.trials import Trial

HOSTILE = "<img src=x> [a](http://b) ``` | \x1b[31m\n::error::x ##[error]y"


def test_subjects_and_messages_stay_text():
    culprit = Culprit("deepspeed", "commit", "a" * 40, "b" * 40, subject=HOSTILE, author=HOSTILE)
    finding = Finding(
        "job", "found", culprits=[culprit], failure=Symptom(HOSTILE, "", HOSTILE), notes=[HOSTILE]
    )
    finding.trials = [Trial("deepspeed b", "skipped", HOSTILE)]
    finding.conclusion = conclusion(finding)
    page = MarkdownIt().enable("table").render(render_markdown(finding))
    assert "<img" not in page and "<a " not in page and page.count("<td>") == 4
    for text in (render_text(finding), render_markdown(finding)):
        assert "\x1b" not in text and "##[" not in text
        assert not any(line.lstrip().startswith("::") for line in text.splitlines())
        assert "b" * 40 in text.splitlines()[-1]
