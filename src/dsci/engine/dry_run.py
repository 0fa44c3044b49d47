"""`--dry-run`: the steps, commands and variables of a plan."""

import shlex
from collections.abc import Iterator, Mapping
from typing import TypeVar

from dsci.engine.core.log import Log
from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import Command, open_shell
from dsci.engine.core.step import Step
from dsci.engine.steps import run_steps

T = TypeVar("T")


def dry_run(plan: Plan) -> str:
    rehearsal = ", as a rehearsal" if plan.is_rehearsal else ""
    lines = [f"{plan.job.name} on the stack {plan.stack.name} and Python {plan.python}{rehearsal}"]
    log = Log(plan.home.runs / "<this run>")
    with open_shell(log) as first_shell:
        shown = dict(first_shell.variables)

        def describe(step: Step[T], independent: bool = False) -> T:
            new = {name: value for name, value in step.shell.variables.items() if shown.get(name) != value}
            shown.update(new)
            if new:
                lines.extend(["", "From here on:", *_assignments(new)])
            lines.extend(["", f"==> {step.name}"])
            for item in step.describe():
                lines.extend(_command(item) if isinstance(item, Command) else [f"    {item}"])
            return step.dry_result()

        run_steps(plan, first_shell, describe)
    return log.redactor.text("\n".join(lines))


def _command(command: Command) -> Iterator[str]:
    if command.cwd:
        yield f"    In {command.cwd}:"
    yield from _assignments(command.variables)
    yield f"    $ {shlex.join(map(str, command.arguments))}"


def _assignments(variables: Mapping[str, str]) -> list[str]:
    return [f"    {name}={value}" for name, value in variables.items()]
