"""What a map must share with a run to speak for it."""

import hashlib

from dsci.accelerators.machine import probe_hardware
from dsci.accelerators.table import CPU
from dsci.engine.actions.selection.stored import stored_map
from dsci.engine.actions.selection.use_map import NoChoice, Origin, UseMap, without_source
from dsci.engine.actions.selection.versions import CommitFiles
from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import Shell
from dsci.engine.prepare.sources.tree import Tree
from dsci.host.files import digest, file_sha256
from dsci.model.record import Hardware
from dsci.model.source import Checkout


def origin_of(plan: Plan, tree: Tree) -> Origin:
    edited = (
        _edited(CommitFiles(plan.source.path, tree.commit), tree) if isinstance(plan.source, Checkout) else []
    )
    return Origin(without_source(plan.identity), _setup(plan), tree.commit, tuple(edited))


def fitting_map(plan: Plan) -> UseMap:
    if unpinned := plan.identity.unpinned:
        raise NoChoice(f"{', '.join(unpinned)} left the pins, which can affect any test.")
    use = stored_map(plan.home, plan.identity)
    if use.origin.setup != _setup(plan):
        raise NoChoice("The job's pins, variables or phases have changed since the map was recorded.")
    return use


def machine_kind(plan: Plan, hardware: Hardware) -> str:
    """What tests skip by."""
    return ", ".join([hardware.cpu, *(device.name for device in plan.runs_on.devices(hardware))])


def this_machine(plan: Plan, shell: Shell) -> str:
    return machine_kind(plan, probe_hardware(shell.ask, shell.variables, plan.runs_on is not CPU))


def _setup(plan: Plan) -> str:
    job, lock = plan.job, plan.pins.stack_lock(plan.stack)
    return digest(
        file_sha256(lock) if lock.exists() else "",
        [plan.companion_pin(companion) for companion in job.companions],
        job.build,
        job.variables,
        job.default_variables,
        job.all_phases,
        plan.options.variables,
    )


def _edited(commit: CommitFiles, tree: Tree) -> list[str]:
    """Judged by the copy that the tests ran on: the user may have gone on editing."""
    copied = {path: checksum.partition(":") for path, checksum in tree.checksums.items()}
    committed = commit.read(commit.blobs)
    return sorted(
        path
        for path in copied.keys() | committed.keys()
        if not (path in copied and path in committed)
        or (copied[path][0] != "link" and copied[path][2] != hashlib.sha256(committed[path]).hexdigest())
    )
