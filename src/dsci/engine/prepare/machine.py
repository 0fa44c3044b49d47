"""The first step: look at the machine, before anything is installed."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass

import msgspec

from dsci.accelerators.machine import probe_hardware
from dsci.accelerators.table import CPU
from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import Command, Shell
from dsci.engine.core.step import Description
from dsci.engine.core.variables import job_variables
from dsci.engine.prepare.definition import check_definition
from dsci.engine.prepare.needs import missing_needs, missing_tools
from dsci.host.variables import clean_variables
from dsci.model.errors import Failure
from dsci.model.record import Hardware

_DUMP_VARIABLES = "import json, os, sys; json.dump(dict(os.environ), open(sys.argv[1], 'w'))"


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
        hardware = log.findings.hardware = self._probe(shell)
        names = [device.name for device in plan.runs_on.devices(hardware)]
        log.say(
            ", ".join([f"{hardware.cores} cores of {hardware.cpu}", f"{hardware.memory_mib} MiB", *names])
        )
        self._refuse_what_is_missing(shell, hardware)
        for arguments in plan.job.diagnostics:
            if shell.which(arguments[0]):
                shell.attempt(Command(arguments), timeout=60)
        shell.hold(plan.home.data).mkdir(exist_ok=True)
        return Machine(hardware, profile | job_variables(plan, hardware, shell.variables))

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
        yield from map(Command, self.plan.job.diagnostics)

    def foresee(self) -> Machine:
        check_definition(self.plan)
        hardware = self._probe(self.shell)
        return Machine(hardware, job_variables(self.plan, hardware, self.shell.variables))

    def _probe(self, shell: Shell) -> Hardware:
        return probe_hardware(shell.ask, shell.variables, self.plan.options.accelerator != CPU.name)

    def _refuse_what_is_missing(self, shell: Shell, hardware: Hardware) -> None:
        missing = list(missing_tools(self.plan, shell.variables))
        lacking = list(missing_needs(self.plan, hardware, shell.variables))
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
        variables = msgspec.json.decode(dump.read_bytes(), type=dict[str, str])
        dump.unlink()
        prefixes = self.plan.job.needs.profile_variables
        return {name: value for name, value in variables.items() if name.startswith(prefixes)}
