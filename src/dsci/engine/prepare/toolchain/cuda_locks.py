"""Which packages make the CUDA toolkit for a torch: a pinned lock, or one that is resolved once."""

import platform
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import Shell
from dsci.engine.prepare.sources.files import NeedsNetwork
from dsci.engine.prepare.toolchain.conda import NoSolution, channel, solve
from dsci.host.files import digest
from dsci.model.errors import Failure
from dsci.project.pins import CondaPackage, read_toolchain_lock, toolchain_lock_text
from dsci.store.entries import ensure_entry


@dataclass(frozen=True)
class ToolkitLock:
    file: Path
    is_pinned: bool

    @property
    def name(self) -> str:
        """As in "cuda-13.0"."""
        return self.file.stem.rpartition("-")[0]

    @property
    def packages(self) -> list[CondaPackage]:
        return read_toolchain_lock(self.file)


def toolkit_lock(plan: Plan, shell: Shell, cuda: str) -> ToolkitLock:
    """The lock of CUDA `X.Y`. If that cannot be had, another minor version builds the ops as well."""
    if (own := plan.pins.toolchain_lock(f"cuda-{cuda}")).exists():
        return ToolkitLock(own, is_pinned=True)
    try:
        return _resolved(plan, shell, cuda)
    except Failure as failure:
        # apex refuses even another minor version.
        if plan.builds_native_companion:
            raise
        other = pinned_lock(plan, cuda)
        # Offline, this finds what a connected run resolved.
        if not other and isinstance(failure, NoSolution | NeedsNetwork):
            with suppress(NoSolution, NeedsNetwork):
                other = _resolved(plan, shell, cuda.partition(".")[0])
        if not other:
            raise
        shell.log.note(f"{failure.cause.message} Using {other.name} instead.")
        return other


def pinned_lock(plan: Plan, cuda: str) -> ToolkitLock | None:
    """The pinned lock of CUDA `X.Y`, or else of the nearest minor version that the job can use."""
    wanted = Version(cuda)
    pattern = f"cuda-{cuda}" if plan.builds_native_companion else f"cuda-{wanted.major}*"
    files = plan.pins.glob(f"toolchains/{plan.pins.toolchain_lock(pattern).name}")
    return min(
        (ToolkitLock(file, is_pinned=True) for file in files),
        key=lambda lock: abs(Version(lock.name.removeprefix("cuda-")).minor - wanted.minor),
        default=None,
    )


def _resolved(plan: Plan, shell: Shell, version: str) -> ToolkitLock:
    """It is kept in DSCI_HOME, so later runs get the same files and need no network."""
    if not (table := plan.pins.toolchain_inputs.get("cuda")):
        raise NoSolution(f"{plan.pins.path('toolchains.toml')} has no table [cuda].")
    name, machine, wanted = f"cuda-{version}", platform.machine(), table.of_version(version)
    entry = shell.hold(plan.home.toolchains / f"{name}-lock-{digest(machine, channel(), wanted)}")
    lock = ToolkitLock(entry / plan.pins.toolchain_lock(name).name, is_pinned=False)

    def fill(_: Path) -> None:
        if shell.offline:
            raise NeedsNetwork(f"CUDA {version}")
        shell.log.say(f"CUDA {version} is not pinned, so it is resolved on conda-forge.")
        packages = solve(shell, name, wanted, machine, plan.workspace.temporary / "conda")
        lock.file.write_bytes(toolchain_lock_text(packages))

    ensure_entry(entry, fill)
    return lock
