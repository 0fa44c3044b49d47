"""`--dry-run`: the steps, commands and variables of a plan."""

import os
import shlex
from collections.abc import Iterator

from dsci.engine.core.plan import Plan
from dsci.engine.core.variables import job_variables
from dsci.engine.prepare.packages.stale_lock import check_lock
from dsci.engine.prepare.sources.suitability import check_is_deepspeed, check_suits
from dsci.engine.stages import DETECTED, planned_architectures, stages
from dsci.host.secrets import Redactor
from dsci.host.variables import clean_environment
from dsci.model.source import Checkout


def dry_run(plan: Plan) -> str:
    check_lock(plan)
    if isinstance(plan.source, Checkout):
        check_is_deepspeed(plan.source.path)
        check_suits(plan, plan.source.path)
    return Redactor(os.environ).text("\n".join(_lines(plan)))


def _lines(plan: Plan) -> Iterator[str]:
    rehearsal = ", as a rehearsal" if plan.is_rehearsal else ""
    yield f"{plan.job.name} on the stack {plan.stack.name} and Python {plan.python}{rehearsal}"
    outer, stray = clean_environment(os.environ)
    yield "\nVariables of every step:"
    for name, value in job_variables(plan, planned_architectures(plan), DETECTED, outer).items():
        yield f"    {name}={value}"
    if stray:
        yield f"    Ignores these of the shell: {', '.join(stray)}."
    for stage in stages(plan):
        yield f"\n==> {stage.name}"
        for item in stage.preview:
            yield f"    {item}" if isinstance(item, str) else f"    $ {shlex.join(map(str, item))}"
