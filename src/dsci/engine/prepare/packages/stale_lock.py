"""Refusing a lock that no longer matches its stack's input."""

from collections.abc import Iterator
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from dsci.engine.core.plan import Plan
from dsci.engine.prepare.packages.uv import excluded_packages, packages_from_source
from dsci.model.errors import Failure
from dsci.project.requirement_files import (
    locked_input,
    normalized,
    python_markers,
    read_lock,
    read_requirements,
)


def check_lock(plan: Plan) -> None:
    stack = plan.stack
    if stack.as_of:
        # It is resolved afresh whenever its input changes, unless a wheelhouse brings the result.
        lock, cure = carried_lock(plan), "Fill the wheelhouse again with `dsci wheelhouse`."
    else:
        stack_option = "" if stack.name == "current" else f" --stack {stack.name}"
        lock = plan.pins.stack_lock(stack)
        cure = f"`dsci lock --job {plan.job.name}{stack_option} --keep` cures it."
    if lock is None:
        return
    wanted = read_requirements(plan.pins.stack_input(stack))
    if not lock.exists():
        raise Failure(f"{plan.pins.stack_input(stack)} has no lock.", cure)
    if differences := list(_unsatisfied(plan, wanted, lock)) or list(_edits_since_locking(wanted, lock)):
        raise Failure(
            f"The lock {lock} is stale: {plan.pins.stack_input(stack).name} {'; '.join(differences)}.", cure
        )


def carried_lock(plan: Plan) -> Path | None:
    """The wheelhouse's lock of a stack with a date."""
    if not plan.options.wheelhouse:
        return None
    lock = plan.options.wheelhouse / carried_lock_name(plan)
    return lock if lock.exists() else None


def carried_lock_name(plan: Plan) -> str:
    return f"{plan.stack.pins}-{plan.stack.name}-py{plan.python}.txt"


def _unsatisfied(plan: Plan, wanted: list[Requirement], lock: Path) -> Iterator[str]:
    """What shows in any lock, also in one that does not list its input."""
    markers = python_markers(plan.python)
    locked = read_lock(lock, markers)
    never_locked = (
        *packages_from_source(plan.pins, plan.job, plan.stack),
        *excluded_packages(plan.job, plan.stack),
    )
    overridden = (Requirement(pin).name for pin in plan.stack.overrides)
    exempt = {canonicalize_name(name) for name in (*never_locked, *overridden)}
    for requirement in wanted:
        name = canonicalize_name(requirement.name)
        if name in exempt or (requirement.marker and not requirement.marker.evaluate(markers)):
            continue
        if name not in locked:
            yield f"asks for {requirement}, which the lock lacks"
        elif not _allows(requirement, locked[name].version):
            yield f"asks for {requirement}, and the lock has {locked[name].version}"


def _allows(requirement: Requirement, version: str) -> bool:
    try:
        return requirement.specifier.contains(Version(version), prereleases=True)
    except InvalidVersion:
        # A package that is locked to an address has no version to compare.
        return True


def _edits_since_locking(wanted: list[Requirement], lock: Path) -> Iterator[str]:
    """Versions alone cannot show a requirement that was removed or loosened, or a new extra."""
    before, now = ({normalized(item) for item in items} for items in (locked_input(lock), wanted))
    if before:
        yield from sorted(f"now has {item}" for item in now - before)
        yield from sorted(f"no longer has {item}" for item in before - now)
