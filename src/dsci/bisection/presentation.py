"""A finding as text, Markdown and JSON."""

from collections.abc import Iterator

import msgspec

from dsci.bisection.candidate import short
from dsci.bisection.conclusion import percent
from dsci.bisection.finding import Finding
from dsci.bisection.trials import Trial
from dsci.model.errors import Failure
from dsci.report.markdown import markdown_block
from dsci.report.outline import Block, Bullets, CommandBlock, Output, Paragraph, Table, counted, duration
from dsci.report.plain import one_line, without_commands
from dsci.report.text import text_lines

_ROWS = 30
_ITEMS = 12


def render_text(finding: Finding) -> str:
    parts = ["\n".join(text for text, _ in text_lines([block])).strip("\n") for block in _blocks(finding)]
    return without_commands("\n\n".join([*parts, one_line(finding.conclusion, 1000)])) + "\n"


def render_markdown(finding: Finding) -> str:
    blocks = [*_blocks(finding), Paragraph(finding.conclusion, strong=True)]
    parts = [f"## What broke `{finding.job}`", *map(markdown_block, blocks)]
    return without_commands("\n\n".join(parts)) + "\n"


def render_json(finding: Finding) -> str:
    return msgspec.json.format(msgspec.json.encode(finding)).decode() + "\n"


RENDERERS = {"text": render_text, "markdown": render_markdown, "json": render_json}


def parse_format(name: str) -> str:
    if name.strip().lower() not in RENDERERS:
        raise Failure(f"A bisection has no format {name!r}.", f"The formats are: {', '.join(RENDERERS)}.")
    return name.strip().lower()


def _blocks(finding: Finding) -> Iterator[Block]:
    if failure := finding.failure:
        yield Output(f"{failure.test or f'The step {failure.step}'}\n{failure.message}")
    yield Table(("Tested", "Result", "Time", "Reason"), list(_rows(finding.trials)), _ROWS)
    yield Bullets(list(_facts(finding)), 2 * _ITEMS)
    if finding.repeat:
        yield CommandBlock("Repeat the failure", finding.repeat)
    if finding.pin:
        yield CommandBlock("The bad end passes with this pin", finding.pin_command)


def _rows(trials: list[Trial]) -> Iterator[tuple[str, ...]]:
    """The repeats of a candidate share a row."""
    by_label: dict[str, list[Trial]] = {}
    for trial in trials:
        by_label.setdefault(trial.tested, []).append(trial)
    for label, repeats in by_label.items():
        outcomes = [trial.outcome for trial in repeats]
        counts = [f"{outcomes.count(outcome)} {outcome}" for outcome in sorted(set(outcomes))]
        result = ", ".join(counts) if len(repeats) > 1 else outcomes[0]
        reason = next((trial.reason for trial in repeats if trial.reason), "")
        yield label, result, duration(sum(trial.seconds for trial in repeats)), one_line(reason, 100)


def _facts(finding: Finding) -> Iterator[str]:
    ran = [trial for trial in finding.trials if trial.folder]
    total, in_tests = sum(trial.seconds for trial in ran), sum(trial.test_seconds for trial in ran)
    yield f"{counted(len(ran), 'trial')} in {duration(total)}, of which {duration(in_tests)} in pytest."
    yield f"Between the ends: {_some(finding.moved, '; ') or 'nothing moved'}."
    for culprit in finding.culprits:
        by = f" The first bad one is by {culprit.author}." if culprit.author and not culprit.skipped else ""
        if culprit.last_good and culprit.last_good not in culprit.skipped:
            yield f"The last good {culprit.kind} of {culprit.name} is {short(culprit.last_good)}.{by}"
        if culprit.skipped:
            yield f"Could not be judged: {_some([short(value) for value in culprit.skipped], ', ')}."
        if culprit.earlier_failure:
            yield f"At {short(culprit.skipped[0])} it fails with {culprit.earlier_failure}"
        if culprit.moved_along:
            yield f"These must move with {culprit.name}: {_some(culprit.moved_along, '; ')}."
    if finding.culprits:
        failed, judged = finding.failure_rate
        sure = percent(finding.confidence)
        yield f"Bad candidates failed {failed} of {counted(judged, 'trial')}. The answer is {sure} sure."
    yield from finding.notes


def _some(items: list[str], separator: str) -> str:
    more = [f"and {len(items) - _ITEMS} more"] if len(items) > _ITEMS else []
    return separator.join([*items[:_ITEMS], *more])
