"""The step that checks the job's definition and the machine, before anything is installed."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dsci.accelerators.machine import probe_hardware
from dsci.accelerators.table import CPU
from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import Command, Shell
from dsci.engine.core.step import Description
from dsci.engine.core.variables import job_variables
from dsci.engine.prepare.definition import check_definition
from dsci.engine.prepare.needs import Probed, missing_needs, missing_tools
from dsci.host.capacity import allow_open_files
from dsci.host.facts import require_linux
from dsci.host.json_files import read_json
from dsci.host.shared_memory import own_share
from dsci.host.variables import clean_variables, usable_tmpdir
from dsci.model.errors import Failure
from dsci.model.record import Hardware

_DUMP_VARIABLES = "import json, os, sys; json.dump(dict(os.environ), open(sys.argv[1], 'w'))"

# The usual soft limit of Linux.
_OPEN_FILES = 1024


def probe(shell: Shell, with_devices: bool = True) -> Probed:
    """A vendor's program that fails does not show that there is no device, so its words are kept."""
    require_linux()
    complaints: dict[str, str] = {}

    def ask(arguments: Sequence[str]) -> str | None:
        if not shell.which(arguments[0]):
            return None
        finished = shell.attempt(Command(arguments), timeout=60, live=False)
        if not finished.ok:
            words = " ".join(finished.text.split())[:500] or "It printed nothing."
            complaints[arguments[0]] = f"{arguments[0]} {finished.outcome}. {words}"
        return finished.text if finished.ok else None

    return Probed(probe_hardware(ask, shell.variables, with_devices), complaints)


@dataclass(frozen=True)
class Machine:
    hardware: Hardware
    variables: Mapping[str, str]


@dataclass(frozen=True)
class CheckMachine:
    plan: Plan
    shell: Shell
    name = "check machine"

    def perform(self) -> Machine:
        plan, log = self.plan, self.shell.log
        check_definition(plan)
        if stray := clean_variables(os.environ)[1]:
            log.note(f"Ignored these variables of the shell: {', '.join(stray)}.")
        if settings := self.shell.variables.get("UV_CONFIG_FILE"):
            log.note(f"uv takes its settings from {settings}.")
        profile = self._read_profile() if self._reads_profile else {}
        shell = self.shell.with_variables(profile)
        probed = self._probe(shell)
        hardware = log.findings.hardware = probed.hardware
        names = [device.name for device in plan.runs_on.devices(hardware)]
        log.say(
            ", ".join([f"{hardware.cores} cores of {hardware.cpu}", f"{hardware.memory_mib} MiB", *names])
        )
        self._refuse_what_is_missing(shell, probed)
        allow_open_files(_OPEN_FILES)
        for command in self._diagnostics:
            if shell.which(str(command.arguments[0])):
                shell.attempt(command, timeout=60)
        shell.hold(plan.home.data).mkdir(exist_ok=True)
        own = shell.keep(usable_tmpdir(shell.variables))
        if plan.phases:
            own |= shell.keep(own_share())
        return Machine(hardware, profile | own | job_variables(plan, hardware, shell.variables))

    def describe(self) -> Description:
        needs = self.plan.job.needs
        wanted = ["git", *needs.programs, *(data.variable for data in needs.data)]
        if self.plan.installs_deepspeed:
            wanted.append("a C++ compiler")
        if self.plan.runs_on.device:
            wanted.append(f"an {self.plan.runs_on.device}")
        if needs.shared_memory_gib:
            wanted.append(f"{needs.shared_memory_gib} GiB of shared memory")
        if needs.direct_io:
            wanted.append("a file system with O_DIRECT")
        yield f"Needs {', '.join(wanted)}."
        if stray := clean_variables(os.environ)[1]:
            yield f"Ignores these variables of the shell: {', '.join(stray)}."
        if self._reads_profile:
            yield f"Takes {', '.join(needs.profile_variables)} from an interactive bash:"
            yield self._profile_command()
        yield from self._diagnostics

    def dry_result(self) -> Machine:
        check_definition(self.plan)
        hardware = self._probe(self.shell).hardware
        return Machine(hardware, job_variables(self.plan, hardware, self.shell.variables))

    def _probe(self, shell: Shell) -> Probed:
        return probe(shell, self.plan.options.accelerator != CPU.name)

    def _refuse_what_is_missing(self, shell: Shell, probed: Probed) -> None:
        missing = list(missing_tools(self.plan, shell.variables))
        lacking = list(missing_needs(self.plan, probed, shell.variables))
        if self.plan.options.accelerator != CPU.name:
            missing += lacking
        elif lacking:
            shell.log.note(
                f"Going on without what the job needs: {' '.join(cause.message for cause in lacking)}"
            )
        if missing:
            raise Failure(
                " ".join(cause.message for cause in missing), "\n".join(cause.cure for cause in missing)
            )

    @property
    def _diagnostics(self) -> list[Command]:
        return [Command([str(word) for word in words]) for words in self.plan.job.diagnostics]

    @property
    def _reads_profile(self) -> bool:
        return bool(self.plan.job.needs.profile_variables) and not self.plan.is_rehearsal

    def _profile_command(self) -> Command:
        dump = self.plan.workspace.temporary / "profile.json"
        return Command(
            ["bash", "-ic", 'exec "$@"', "bash", sys.executable, "-I", "-c", _DUMP_VARIABLES, dump]
        )

    def _read_profile(self) -> dict[str, str]:
        self.shell.execute("Reading the shell's profile", self._profile_command(), timeout=60, live=False)
        dump = self.plan.workspace.temporary / "profile.json"
        variables = read_json(dump, dict[str, str])
        dump.unlink()
        prefixes = self.plan.job.needs.profile_variables
        return {name: value for name, value in variables.items() if name.startswith(prefixes)}
