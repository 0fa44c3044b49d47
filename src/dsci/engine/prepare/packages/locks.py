"""The lock that a run installs from."""

from pathlib import Path

from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import Command, Shell
from dsci.engine.prepare.packages.interpreter import Interpreter
from dsci.engine.prepare.packages.stale_lock import carried_lock
from dsci.engine.prepare.packages.uv import Resolution, index_options, run_uv
from dsci.host.files import digest, write_atomically


def lock_path(plan: Plan, shell: Shell, interpreter: Interpreter) -> Path:
    """A stack with a date is resolved once, into a lock in the workspace."""
    if not plan.stack.as_of:
        return plan.pins.stack_lock(plan.stack)
    if carried := carried_lock(plan):
        return carried
    resolution = _resolution(plan)
    resolved = (
        plan.workspace.root / f"lock-{digest(resolution.wanted(), plan.stack, interpreter.identity)}.txt"
    )
    if not resolved.exists():
        resolution.write_inputs()
        run_uv(shell, f"Resolving the stack {plan.stack.name}", resolve_command(plan, interpreter.executable))
        write_atomically(resolved, resolution.lock())
    return resolved


def resolve_command(plan: Plan, python: str) -> Command:
    return _resolution(plan).command("--python", python, *index_options(plan))


def _resolution(plan: Plan) -> Resolution:
    return Resolution(plan.pins, plan.job, plan.stack, plan.workspace.temporary)
