"""What a Python has installed, and which requirements that leaves unmet."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from dsci.engine.core.payload import ask_payload, payload_command
from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import Shell
from dsci.project.requirement_files import cuda_version, python_markers, read_lock


@dataclass(frozen=True)
class Installed:
    version: str
    requires: list[str]
    # False for a package that is only seen through `--torch host`.
    own: bool

    def satisfies(self, requirement: Requirement) -> bool:
        # Vendors ship torch 2.0 as 2.0.0a0+1767026.
        version = self.version if self.own else Version(self.version).base_version
        return requirement.specifier.contains(version, prereleases=True)


@dataclass(frozen=True)
class Inventory:
    markers: dict[str, str]
    packages: dict[str, Installed]
    # The CUDA version that torch was built with, or empty.
    torch_cuda: str
    # The pytest plugins that only the host has.
    host_plugins: tuple[str, ...] = ()

    def applies(self, requirement: Requirement, extras: Collection[str] = ()) -> bool:
        marker = requirement.marker
        return not marker or any(marker.evaluate({**self.markers, "extra": extra}) for extra in ("", *extras))

    def unmet(self, requirements: Iterable[Requirement], ignored: Collection[str]) -> list[Requirement]:
        """The requirements, direct or indirect, that nothing installed satisfies."""
        unmet = []
        seen: set[str] = set()
        pending = list(requirements)
        while pending:
            requirement = pending.pop()
            name = canonicalize_name(requirement.name)
            bare = f"{name}[{','.join(sorted(requirement.extras))}]{requirement.specifier}".replace("[]", "")
            if name in ignored or bare in seen:
                continue
            seen.add(bare)
            installed = self.packages.get(name)
            if not installed or not installed.satisfies(requirement):
                unmet.append(Requirement(f"{bare} @ {requirement.url}" if requirement.url else bare))
            elif installed.own:
                inner = map(Requirement, installed.requires)
                pending += [item for item in inner if self.applies(item, requirement.extras)]
        return sorted(unmet, key=str)


def take_inventory(plan: Plan, shell: Shell) -> Inventory:
    return ask_payload(
        shell,
        "Listing the packages",
        payload_command(plan, "environment.inventory"),
        {},
        Inventory,
        live=False,
    )


def dry_inventory(plan: Plan) -> Inventory:
    """What the lock would install. Without one to go by, the versions are placeholders."""
    if plan.stack.as_of or plan.uses_host_torch or plan.options.versions:
        return Inventory({}, {"torch": Installed("<version>", [], own=True)}, "<version>")
    lock = read_lock(plan.pins.stack_lock(plan.stack), python_markers(plan.python))
    packages = {name: Installed(locked.version, [], own=True) for name, locked in lock.items()}
    return Inventory({}, packages, "" if plan.options.cpu_torch else cuda_version(lock))
