"""Refusing a job whose own file or pins are wrong, before anything is installed."""

from collections import Counter

from packaging.utils import canonicalize_name

from dsci.engine.core.plan import Plan
from dsci.engine.prepare.packages.stale_lock import check_lock
from dsci.model.errors import Failure
from dsci.model.job import DEEPSPEED, CheckReleaseTag, CheckSignOffs, RunCommand
from dsci.model.source import Checkout, Release
from dsci.project.requirement_files import python_markers, read_lock, read_requirements


def check_definition(plan: Plan) -> None:
    if not (stack_input := plan.pins.stack_input(plan.stack)).exists():
        raise Failure(f"There is no {stack_input}.", "List the stack's packages there, and run `dsci lock`.")
    _check_actions(plan)
    _check_companions(plan)
    check_lock(plan)


def _check_actions(plan: Plan) -> None:
    job, file = plan.job, plan.project.file_of(plan.job)
    named = {canonicalize_name(item.name) for item in read_requirements(plan.pins.stack_input(plan.stack))}
    # A job without actions checks that DeepSpeed installs, which takes pins that are meant for that.
    if not (job.all_actions or job.build.all_ops or plan.stack.image_torch or named & {DEEPSPEED, "torch"}):
        raise Failure(
            f"{job.name} checks nothing: it has no action, and its pins name neither DeepSpeed nor torch.",
            f"Give it `actions` or `phases` in {file}.",
        )
    if plan.options.pytest_arguments and not plan.phases:
        raise Failure("--phase chooses no test phase, so this run takes no pytest arguments.")
    reads_commits = any(isinstance(action, CheckSignOffs) for action in plan.actions)
    if reads_commits and not (isinstance(plan.source, Checkout) or plan.options.dry_run):
        raise Failure(f"{job.name} reads a branch's commits.", "Run it in a checkout, or give --source one.")
    if (
        any(isinstance(action, CheckReleaseTag) for action in plan.actions)
        and isinstance(plan.source, Release)
        and not plan.options.dry_run
    ):
        raise Failure("An sdist has no tag to check.", "Run it in a checkout, or give --source URL@TAG.")
    left_out = [action for action in plan.actions if isinstance(action, RunCommand) and action.needs_device]
    if plan.is_rehearsal and left_out and len(left_out) == len(plan.actions):
        raise Failure(f"{left_out[0].name} needs the job's device, so this rehearsal would check nothing.")
    if twice := [name for name, count in Counter(item.name for item in job.all_actions).items() if count > 1]:
        raise Failure(f"{file} has two actions named {twice[0]}.")
    projects = (DEEPSPEED, *(companion.name for companion in job.companions if companion.install))
    for action in job.all_actions:
        if action.project not in projects:
            raise Failure(f"In {file}, the project of {action.name} must be one of {', '.join(projects)}.")
        if isinstance(action, RunCommand) and not action.arguments:
            raise Failure(f"In {file}, the arguments of {action.name} must be a tuple of words.")


def _check_companions(plan: Plan) -> None:
    """A companion without a commit must be a package of the lock, or it would just be left out."""
    stack, used = plan.stack, {action.project for action in plan.actions}
    lock = plan.pins.stack_lock(stack)
    for companion in plan.job.companions:
        if plan.companion_remote(companion).ref:
            continue
        package = canonicalize_name(plan.pins.repository(companion.name).package)
        # A stack with a date, or without its lock yet, cannot say.
        is_locked = (
            stack.as_of or not lock.exists() or package in read_lock(lock, python_markers(plan.python))
        )
        if companion.name in used or not (package and is_locked):
            raise Failure(
                f"{plan.pins.file_with_repository(companion.name)} has no `{stack.name}` "
                f"in [{companion.name}.commits].",
                f"Pin it with `dsci lock --git {companion.name} --stack {stack.name}`.",
            )
