"""Finding the stored map that speaks best for a run."""

from dataclasses import dataclass

from dsci.accelerators.machine import probe_hardware
from dsci.accelerators.table import CPU
from dsci.engine.actions.selection.choice import commit_of_map
from dsci.engine.actions.selection.origin import machine_kind, setup_of
from dsci.engine.actions.selection.stored import stored_maps
from dsci.engine.actions.selection.use_map import NoChoice, UseMap, read_map
from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import Shell
from dsci.host.git import Git

_PYTHON, _PINS = "Python", "pins"


@dataclass(frozen=True)
class FittingMap:
    use: UseMap
    # In what the run differs from the recording, such as "Python". Any difference makes the map choose more.
    differences: list[str]

    @property
    def is_exact(self) -> bool:
        return not self.differences

    @property
    def has_comparable_snapshots(self) -> bool:
        """They hold fingerprints of bytecode."""
        return _PYTHON not in self.differences


def fitting_map(plan: Plan, shell: Shell, checkout: Git, base: str) -> FittingMap:
    """Raises NoChoice if there is none. A budget promises less, so it also takes a map of other pins."""
    job, is_budgeted = plan.job.name, plan.options.budget is not None
    if (unpinned := plan.identity.unpinned) and not is_budgeted:
        raise NoChoice(f"{', '.join(unpinned)} left the pins, which can affect any test.")
    fitting, refusals = [], []
    hardware = probe_hardware(shell.ask, shell.variables, plan.runs_on is not CPU)
    machine, setup = machine_kind(plan, hardware), setup_of(plan)
    for file in stored_maps(plan.home, job):
        try:
            use = read_map(file)
            found = FittingMap(use, _differences(plan, use, machine, setup))
            if use.origin.setup != setup and not is_budgeted:
                raise NoChoice("The job's pins, variables or phases have changed since the map was recorded.")
            commit_of_map(use, checkout)
            fitting.append(found)
        except NoChoice as refusal:
            refusals.append(refusal)
    if not fitting:
        raise next(iter(refusals), NoChoice(f"There is no map of {job} yet."))
    # The map of a few tests must not displace that of the suite.
    most = max(len(found.use.tests) for found in fitting)
    return min(
        (found for found in fitting if 2 * len(found.use.tests) >= most),
        key=lambda found: (checkout.commits_between(found.use.origin.commit, base), len(found.differences)),
    )


def _differences(plan: Plan, use: UseMap, machine: str, setup: str) -> list[str]:
    recorded, own = use.origin.identity, plan.identity
    if (recorded.stack, recorded.rehearsal) != (own.stack, own.rehearsal):
        raise NoChoice(f"The map of {own.job} was recorded with another stack or accelerator.")
    has_other_pins = (recorded.unpinned, recorded.host_torch) != (own.unpinned, own.host_torch)
    differs = {
        _PYTHON: recorded.python != own.python,
        "number of ranks": recorded.ranks != own.ranks,
        "kind of machine": use.machines != [machine],
        _PINS: has_other_pins or use.origin.setup != setup,
    }
    return [what for what, is_so in differs.items() if is_so]
