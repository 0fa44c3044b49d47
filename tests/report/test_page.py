import re

from dsci.bench.large_report import measure_large_report
from dsci.model.record import Compilation, StepResult
from dsci.report.html import render_html
from dsci.report.summary import summarize


def test_the_timeline_puts_compilations_that_overlap_in_different_lanes(store):
    times = {"a": (10, 40), "b": (20, 10), "c": (30, 50)}
    compilations = [Compilation("op", name, "compiled", *span) for name, span in times.items()]
    folder = store.add(seconds=100, steps=[StepResult("ops", "passed", 10, 70)], compilations=compilations)
    page = render_html(summarize(store.home, folder))
    lanes = re.findall(r'class="track lane">(.*?)</div>', page)
    assert [re.findall(r'title="op: (\w)', lane) for lane in lanes] == [["a"], ["b", "c"]]
    assert 'style="left:10.0%;width:70.0%" title="ops: passed' in page


def test_the_history_has_a_bar_for_each_run(store):
    for status in ("passed", "failed", "cancelled"):
        folder = store.add(status=status, published=True)
    page = render_html(summarize(store.home, folder))
    assert re.findall(r'<i class="(\w+)" style="height', page) == ["passed", "failed", "cancelled"]


def test_the_benchmark_reports_its_run_in_every_format():
    costs = {cost.format: cost for cost in measure_large_report(tests=1000, log_bytes=100_000)}
    assert list(costs) == ["text", "markdown", "html", "json"]
    # Only the page lists every test.
    assert costs["html"].output_bytes > 1000 * 80 > costs["text"].output_bytes
    assert all(5 < cost.peak_mib < 500 for cost in costs.values())
