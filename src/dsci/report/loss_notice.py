"""How a report words a loss of tests."""

from collections import Counter

from dsci.host.actions import in_actions
from dsci.report.loss import Loss
from dsci.report.outline import Block, Bullets, Paragraph, counted
from dsci.report.summary import Summary

HOW_TO_ACCEPT_ON_GITHUB = (
    'If that is meant, start the workflow by hand and tick "Stop warning of the tests that no longer run".'
)
_NAMED_TESTS = 3


def describe_loss(loss: Loss) -> str:
    counts = {"skipped": len(loss.skipped), "not run": len(loss.gone)}
    parts = ", ".join(f"{number:,} {how}" for how, number in counts.items() if number)
    verb = "Accepted the loss of" if loss.accepted else "Lost"
    return f"{verb} {counted(len(loss.tests), 'test')} that passed before: {parts}."


def loss_notice(summary: Summary) -> list[Block]:
    loss = summary.loss
    if loss is None:
        return []
    if loss.accepted:
        return [Paragraph(describe_loss(loss))]
    blocks: list[Block] = [Paragraph(describe_loss(loss), strong=True), Bullets(loss.tests, _NAMED_TESTS)]
    skipped = {*loss.skipped, *(test.partition("::")[0] for test in loss.skipped)}
    reasons = Counter(case.message for case in summary.cases if case.id in skipped)
    blocks += [Paragraph(f"Most common reason: {reason}") for reason, _ in reasons.most_common(1)]
    advice = HOW_TO_ACCEPT_ON_GITHUB if in_actions() else "If that is meant, run once with --accept-loss."
    return [*blocks, Paragraph(f"First missed in {loss.since}. This stays until they run again. {advice}")]
