"""The sentence that ends a bisection."""

import math

from dsci.bisection.candidate import WORKING_TREE, short
from dsci.bisection.finding import Culprit, Finding
from dsci.report.outline import counted
from dsci.report.plain import one_line


def conclusion(finding: Finding) -> str:
    if finding.status == "unfinished":
        why = "it was stopped" if finding.interrupted else "time ran out"
        return f"Unfinished: {why}. {_so_far(finding)}"
    names = " together with ".join(map(_describe, finding.culprits))
    if finding.status == "unsure":
        chance = percent(finding.confidence)
        return f"No sure culprit: the failure is too rare. The likeliest, at {chance}, is {names}"
    if finding.status == "range":
        return f"Skipped trials hide the culprit. It is {names}"
    return f"{'Culprits' if len(finding.culprits) > 1 else 'Culprit'}: {names}"


def _so_far(finding: Finding) -> str:
    if not (stretch := finding.so_far):
        return "It had not yet seen the bad end fail and the good end pass."
    return (
        f"So far the break lies between {stretch.last_good} (good) and {stretch.first_bad} (bad), "
        f"which leaves {counted(stretch.candidates, 'candidate')}."
    )


def percent(chance: float) -> str:
    """Rounded down, and never certain."""
    return f"{min(math.floor(chance * 1000), 999) / 10:g}%"


def _describe(culprit: Culprit) -> str:
    name, first_bad = culprit.name, culprit.first_bad
    if culprit.skipped:
        stretch = f"from {short(culprit.skipped[0])} to {short(first_bad)}"
        if culprit.earlier_failure:
            stretch += f" (the test first fails, in another way, at {name} {short(culprit.skipped[0])})"
        return f"one of {len(culprit.skipped) + 1} {culprit.kind}s of {name}, {stretch}"
    if first_bad == WORKING_TREE:
        return "the checkout's uncommitted changes"
    if culprit.kind == "commit":
        subject = f' "{one_line(culprit.subject, 120)}"' if culprit.subject else ""
        return f"{name} commit {first_bad}{subject}"
    if not first_bad:
        return f"the removal of {name} {culprit.last_good}"
    return f"{name} {first_bad}" if culprit.last_good else f"the addition of {name} {first_bad}"
