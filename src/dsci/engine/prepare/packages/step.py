"""The step that provides the virtualenv with the stack's packages."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from dsci.engine.core.plan import OWN_PYTHON, Plan
from dsci.engine.core.shell import Command, Shell
from dsci.engine.core.step import Description
from dsci.engine.prepare.packages.cpu_torch import cpu_resolve_command
from dsci.engine.prepare.packages.installer import Installer, cpu_builds_command, locked_command
from dsci.engine.prepare.packages.interpreter import Interpreter, find_interpreter
from dsci.engine.prepare.packages.inventory import Inventory, dry_inventory
from dsci.engine.prepare.packages.locks import lock_path, requested_pins, resolve_command
from dsci.engine.prepare.packages.uv import uv
from dsci.engine.prepare.packages.virtualenv import (
    Virtualenv,
    VirtualenvState,
    distributions,
    reusable_state,
    stored_state,
)
from dsci.engine.prepare.sources.suitability import base_requirements
from dsci.engine.prepare.sources.tree import Tree
from dsci.host.files import digest, remove
from dsci.model.errors import Failure
from dsci.model.job import DEEPSPEED, TORCH_FAMILY
from dsci.project.requirement_files import Locked, read_lock


@dataclass(frozen=True)
class MakeVirtualenv:
    plan: Plan
    shell: Shell
    trees: Mapping[str, Tree]
    name = "environment"

    def perform(self) -> Virtualenv:
        plan, log, folder = self.plan, self.shell.log, self.plan.workspace.venv
        self.shell.hold(plan.home.uv_cache)
        interpreter = find_interpreter(plan, self.shell)
        lock = read_lock(lock_path(plan, self.shell, interpreter), interpreter.markers)
        lock = {name: locked for name, locked in lock.items() if name not in plan.job.build.without}
        fingerprint = self._fingerprint(interpreter, lock)
        # What DeepSpeed's setup.py asks for is compared once it has run.
        requirements = digest(
            [
                tree.digest("requirements")
                if name == DEEPSPEED
                else tree.digest("requirements", "setup.", "pyproject.")
                for name, tree in self.trees.items()
            ]
        )
        found = reusable_state(folder, fingerprint, requirements)
        state = (
            found
            if isinstance(found, VirtualenvState)
            else VirtualenvState(fingerprint, Inventory(interpreter.markers, {}, ""))
        )
        virtualenv = Virtualenv(folder, interpreter, lock, requirements, state, self._variables(interpreter))
        installer = Installer(plan, self.shell, virtualenv)
        if isinstance(found, VirtualenvState):
            log.say("The virtualenv is up to date.")
            installer.save()
        elif earlier := self._state_to_move_from(fingerprint, requirements):
            log.say(f"Moving the virtualenv's packages: {found}.")
            installer.move_from(earlier)
        else:
            tell = log.note if folder.exists() else log.say
            tell(f"Making the virtualenv: {found}.")
            self._create(installer)
        if plan.uses_host_torch:
            self._complete_host(installer)
        return installer.virtualenv

    def describe(self) -> Description:
        plan, python = self.plan, self._dry_python()
        pins = ", ".join(str(pin) for pin in requested_pins(plan))
        yield f"Reuses the virtualenv if nothing changed. The stack {plan.stack.name} locks {pins}."
        if plan.stack.as_of or plan.options.versions:
            yield resolve_command(plan, python)
        yield self._venv_command(python)
        if plan.options.cpu_torch:
            yield "Takes the CPU build of that torch, and leaves out the CUDA libraries."
            yield cpu_resolve_command(plan, python)
            yield cpu_builds_command(plan)
        if plan.uses_host_torch:
            yield "Sees the host's packages, torch among them, and installs only what is missing."
        yield locked_command(plan)

    def dry_result(self) -> Virtualenv:
        interpreter = Interpreter(self._dry_python(), "", {}, [])
        state = VirtualenvState({}, dry_inventory(self.plan))
        return Virtualenv(self.plan.workspace.venv, interpreter, {}, "", state, self._variables(interpreter))

    def _dry_python(self) -> str:
        is_own = self.plan.python == OWN_PYTHON and not self.plan.stack.image_torch
        return sys.executable if is_own else f"<folder>/python{self.plan.python}"

    def _venv_command(self, python: str) -> Command:
        return Command(uv("venv", "--quiet", "--no-project", "--python", python, self.plan.workspace.venv))

    def _variables(self, interpreter: Interpreter) -> dict[str, str]:
        variables = self.shell.prepended("PATH", self.plan.workspace.venv / "bin")
        if self.plan.uses_host_torch:
            # For programs of the host's packages, such as ninja.
            variables["PATH"] += os.pathsep + os.path.dirname(interpreter.executable)
        return variables

    def _fingerprint(self, interpreter: Interpreter, lock: Mapping[str, Locked]) -> dict[str, str]:
        plan = self.plan
        fingerprint = {name: locked.version for name, locked in lock.items()}
        fingerprint |= {
            "Python": interpreter.identity,
            "hashes": digest(lock),
            "folder": str(plan.workspace.venv),
        }
        fingerprint["companions"] = ",".join(companion.name for companion in plan.companions) or "none"
        if plan.uses_host_torch:
            host = [(folder, distributions(Path(folder))) for folder in interpreter.site_packages]
            fingerprint["host's packages"] = digest(host)
        return fingerprint

    def _state_to_move_from(self, fingerprint: dict[str, str], requirements: str) -> VirtualenvState | None:
        """From one `--with` to the next, the other packages stay, and with them their bytecode."""
        plan = self.plan
        if (
            not plan.options.versions
            or plan.uses_host_torch
            or not (old := stored_state(plan.workspace.venv))
        ):
            return None
        # Torch's CUDA libraries share folders, so that removing one can damage another.
        fixed = ("Python", "folder", "companions", "torch")
        is_alike = all(old.fingerprint.get(name) == fingerprint.get(name) for name in fixed)
        # With every version the same, a file has changed, which uv would not notice.
        has_moved = {**old.fingerprint, "hashes": ""} != {**fingerprint, "hashes": ""}
        is_intact = reusable_state(plan.workspace.venv, old.fingerprint, requirements) == old
        return old if is_alike and has_moved and is_intact else None

    def _create(self, installer: Installer) -> None:
        virtualenv = installer.virtualenv
        with installer.changing():
            remove(virtualenv.folder)
            self.shell.execute("Making the virtualenv", self._venv_command(virtualenv.interpreter.executable))
            if self.plan.uses_host_torch:
                # --system-site-packages would miss a torch that itself lives in a virtualenv.
                folders = virtualenv.interpreter.site_packages
                lines = "".join(f"import site; site.addsitedir({folder!a})\n" for folder in folders)
                (virtualenv.site_packages / "zz-host-packages.pth").write_text(lines)
            else:
                installer.install_locked(virtualenv.lock)

    def _complete_host(self, installer: Installer) -> None:
        plan, virtualenv = self.plan, installer.virtualenv
        stack, torch = plan.stack, virtualenv.version("torch")
        if not torch:
            raise Failure(
                f"{virtualenv.interpreter.executable} has no torch.",
                "Start nox with the Python that has it, or leave out --torch host.",
            )
        if not plan.options.host_torch and not torch.startswith(f"{stack.image_torch}."):
            raise Failure(
                f"The stack {stack.name} needs its image's torch {stack.image_torch}, and found {torch}.",
                "Use --stack current, or --torch host to test with this torch.",
            )
        # The rest of what DeepSpeed needs is known once its setup.py has run.
        pins = requested_pins(plan)
        wanted = [pin for pin in pins if pin.name in virtualenv.lock and pin.name not in TORCH_FAMILY]
        wanted += base_requirements(self.trees[DEEPSPEED].root)
        installer.satisfy(filter(virtualenv.inventory.applies, wanted), "the job")
        borrowed = [
            f"{name} {item.version}"
            for name, item in sorted(installer.virtualenv.inventory.packages.items())
            if not item.own and name in (*TORCH_FAMILY, "transformers")
        ]
        self.shell.log.note(f"The host's packages stand in for the pins: {', '.join(borrowed)}.")
