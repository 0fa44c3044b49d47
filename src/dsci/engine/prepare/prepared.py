"""What preparing gives. Tests, a command or a benchmark can all work with it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import Shell
from dsci.engine.prepare.compiling.cache import Compilers
from dsci.engine.prepare.packages.installer import Installer
from dsci.engine.prepare.packages.virtualenv import Virtualenv
from dsci.engine.prepare.sources.tree import Tree
from dsci.model.record import Hardware


@dataclass(frozen=True)
class RequestedOp:
    name: str
    module: str
    # After its builder's own filter. Empty for an op with no CUDA source.
    architectures: list[str]
    dropped: list[str]
    # Why setup.py left it out, if it did.
    refusal: str


@dataclass(frozen=True)
class Prepared:
    plan: Plan
    # It has the variables of every step so far.
    shell: Shell
    hardware: Hardware
    # The private copies of DeepSpeed and the companions.
    trees: Mapping[str, Tree]
    virtualenv: Virtualenv
    # The rest is empty in a job that installs no DeepSpeed.
    toolchain: Compilers | None = None
    ops: tuple[RequestedOp, ...] = ()
    # The version of each distribution that was built from source.
    built: Mapping[str, str] = field(default_factory=dict)

    @property
    def compilers(self) -> Compilers:
        assert self.toolchain, "only the steps after the toolchain's may compile"
        return self.toolchain

    def installer(self) -> Installer:
        return Installer(self.plan, self.shell, self.virtualenv)


@dataclass(frozen=True)
class PreparedStep:
    """The base of the steps that start from a `Prepared`."""

    prepared: Prepared

    @property
    def plan(self) -> Plan:
        return self.prepared.plan

    @property
    def shell(self) -> Shell:
        return self.prepared.shell


class Check(PreparedStep):
    """The base of the steps that only check something, and so give no value."""

    def dry_result(self) -> None:
        return None
