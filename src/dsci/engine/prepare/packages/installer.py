"""Changing a virtualenv: installing what a project requires without letting it replace a pin."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import Command, Shell
from dsci.engine.prepare.packages.cpu_torch import CPU_BUILDS, cpu_index_options
from dsci.engine.prepare.packages.inventory import take_inventory
from dsci.engine.prepare.packages.uv import as_uri, install_command, run_uv, uv, write_list
from dsci.engine.prepare.packages.virtualenv import Virtualenv, VirtualenvState, distributions, state_file
from dsci.host.files import digest
from dsci.host.json_files import write_json
from dsci.model.errors import Failure
from dsci.model.job import DEEPSPEED, TORCH_FAMILY
from dsci.project.requirement_files import Locked, lock_text

# Not even a companion's requirements may move these.
ALWAYS_HELD = (*TORCH_FAMILY, "transformers", DEEPSPEED)
_CONFLICT_CURE = "Change the requirement, or change the stack's pins and run `dsci lock`."


def locked_command(plan: Plan) -> Command:
    folder = plan.workspace.temporary
    return install_command(
        plan,
        *("--no-deps", "--require-hashes"),
        *("--build-constraints", as_uri(folder / "build-tools.txt"), "-r", folder / "locked.txt"),
    )


def cpu_builds_command(plan: Plan) -> Command:
    # uv checks the hashes that there are. A plain folder of wheels, served as a mirror, gives none.
    options = (*cpu_index_options(plan), "--no-deps")
    file = plan.workspace.temporary / "locked-cpu.txt"
    return Command(uv("pip", "install", "--python", plan.workspace.python, *options, "-r", file))


@dataclass
class Installer:
    """Installs packages during one step. Its `virtualenv` always describes the latest state."""

    plan: Plan
    shell: Shell
    virtualenv: Virtualenv

    @contextmanager
    def changing(self, **changes: Any) -> Iterator[None]:
        """Wrap an install. If it is cut short, the next run finds no state and makes a new virtualenv."""
        state_file(self.virtualenv.folder).unlink(missing_ok=True)
        yield
        listing = distributions(self.virtualenv.site_packages)
        self.save(inventory=take_inventory(self.plan, self.shell), listing=listing, **changes)

    def save(self, **changes: Any) -> None:
        """Store the virtualenv's state, with these fields changed."""
        state = replace(self.virtualenv.state, **changes)
        self.virtualenv = replace(self.virtualenv, state=state)
        write_json(state_file(self.virtualenv.folder), state)
        packages = sorted(state.inventory.packages.items())
        self.shell.log.findings.packages = {name: item.version for name, item in packages}

    def install_locked(self, packages: Mapping[str, Locked]) -> None:
        folder = self.plan.workspace.temporary
        if self.plan.options.cpu_torch:
            builds = {name: locked for name, locked in packages.items() if name in CPU_BUILDS}
            packages = {name: locked for name, locked in packages.items() if name not in builds}
            (folder / "locked-cpu.txt").write_text(lock_text(builds))
            run_uv(self.shell, "Installing torch's CPU build", cpu_builds_command(self.plan))
        (folder / "locked.txt").write_text(lock_text(packages))
        # A few requirements have only an sdist, and a new setuptools must not break their build.
        tools = {
            name: locked for name, locked in self.virtualenv.lock.items() if name in ("setuptools", "wheel")
        }
        (folder / "build-tools.txt").write_text(lock_text(tools))
        run_uv(self.shell, "Installing the locked packages", locked_command(self.plan))

    def move_from(self, earlier: VirtualenvState) -> None:
        """Make a virtualenv that has another lock's packages hold just this lock's."""
        surplus = sorted(earlier.inventory.packages.keys() - self.virtualenv.lock.keys())
        with self.changing():
            if surplus:
                self._uninstall("Removing what the lock lacks", surplus)
            self.install_locked(self.virtualenv.lock)

    def drop_additions_unless(self, requirements: str) -> None:
        """Uninstall what came from beyond the lock, if the digest of DeepSpeed's requirements is another."""
        state = self.virtualenv.state
        if state.deepspeed_requires == requirements:
            return
        if state.additions and state.deepspeed_requires:
            with self.changing(additions=(), notes=()):
                self._uninstall("Removing what an earlier source asked for", state.additions)
        self.save(deepspeed_requires=requirements)

    def satisfy(self, requirements: Iterable[Requirement], asker: str, *, hold_all: bool = True) -> None:
        """Install what is missing: from the lock if it is there, else resolved with the pins held.

        Without `hold_all`, only torch, transformers and DeepSpeed are held.
        """
        # A package that comes from git in this run is the user's choice, whatever DeepSpeed says about it.
        from_git = {self.plan.pins.repository(companion.name).package for companion in self.plan.companions}
        wanted = [item for item in requirements if not (hold_all and item.name in from_git)]
        # Following some 4,000 requirements would be the longest part of a run in which nothing has changed.
        if self.virtualenv.state.met.get(asker) == self._met_key(wanted) and not self.plan.uses_host_torch:
            return
        while from_lock := self._in_lock(unmet := self._unmet(wanted)):
            with self.changing():
                self.install_locked(from_lock)
        if unmet:
            held = [name for name in self.virtualenv.inventory.packages if self._is_held(name, hold_all)]
            self._refuse_conflicts(unmet, held, asker)
            self._resolve(unmet, held, asker)
            unmet = self._unmet(wanted)
            self._refuse_conflicts(unmet, self.virtualenv.inventory.packages, asker)
        if not unmet:
            self.save(met={**self.virtualenv.state.met, asker: self._met_key(wanted)})

    def _uninstall(self, what: str, names: Iterable[str]) -> None:
        self.shell.execute(
            what, Command(uv("pip", "uninstall", "--python", self.plan.workspace.python, *names))
        )

    def _met_key(self, wanted: list[Requirement]) -> str:
        """A digest of all that decides whether these requirements are met."""
        return digest(
            wanted, self.virtualenv.inventory, self.plan.job.build.without, self.plan.stack.overrides
        )

    def _is_held(self, name: str, hold_all: bool) -> bool:
        own = self.virtualenv.inventory.packages[name].own
        return name in (*ALWAYS_HELD, *dict(self.plan.options.versions)) or (
            hold_all and own and name in self.virtualenv.lock
        )

    def _unmet(self, wanted: list[Requirement]) -> list[Requirement]:
        plan, virtualenv = self.plan, self.virtualenv
        ignored = {*plan.job.build.without, *(Requirement(pin).name for pin in plan.stack.overrides)}
        unmet = virtualenv.inventory.unmet(wanted, ignored)
        if not plan.uses_host_torch:
            return unmet
        # No other build of these would load beside the host's torch.
        absent = {
            item.name for item in unmet if item.name in TORCH_FAMILY and not virtualenv.version(item.name)
        }
        for name in sorted(absent):
            self.shell.log.note(f"The host has no {name}, and only its own would match its torch.")
        return [item for item in unmet if item.name not in absent]

    def _in_lock(self, unmet: list[Requirement]) -> dict[str, Locked]:
        found = {}
        for requirement in unmet:
            locked = self.virtualenv.lock.get(requirement.name)
            installed = self.virtualenv.inventory.packages.get(requirement.name)
            replaceable = not installed or not (installed.own or requirement.name in TORCH_FAMILY)
            if locked and replaceable and requirement.specifier.contains(locked.version, prereleases=True):
                found[requirement.name] = locked
        return found

    def _refuse_conflicts(self, unmet: list[Requirement], held: Collection[str], asker: str) -> None:
        if not self.virtualenv.version("torch") and any(item.name == "torch" for item in unmet):
            raise Failure(
                f"{asker} needs torch, and the stack {self.plan.stack.name} pins none.",
                f"Add it to {self.plan.pins.stack_input(self.plan.stack)}, and run `dsci lock`.",
            )
        if conflicts := [
            f"{requirement}, but {requirement.name} is held at {self.virtualenv.version(requirement.name)}"
            for requirement in unmet
            if canonicalize_name(requirement.name) in held
        ]:
            raise Failure(f"{asker} needs {'; and '.join(conflicts)}.", _CONFLICT_CURE)

    def _resolve(self, unmet: list[Requirement], held: list[str], asker: str) -> None:
        plan, folder = self.plan, self.plan.workspace.temporary
        before = self.virtualenv.inventory.packages
        # uv cannot see the host's packages, and must fetch neither DeepSpeed nor an unpinned torch.
        provided = {name for name, item in before.items() if not item.own} - {item.name for item in unmet}
        provided |= {DEEPSPEED, *plan.job.build.without, *(TORCH_FAMILY if plan.uses_host_torch else ())}
        if "torch" not in before:
            provided.add("torch")
        constraints = [f"{name}=={before[name].version}" for name in held if name not in provided]
        command = install_command(
            plan,
            *("--constraints", as_uri(write_list(folder / "held.txt", constraints))),
            *("--excludes", as_uri(write_list(folder / "provided.txt", sorted(provided)))),
            *("-r", write_list(folder / "wanted.txt", unmet)),
        )
        names = ", ".join(map(str, unmet))
        with self.changing(extended_for=self.virtualenv.requirements_digest):
            run_uv(self.shell, f"Installing {names} for {asker} with the pins held", command, _CONFLICT_CURE)
        changes = [
            f"{name} {before[name].version} -> {item.version}" if name in before else f"{name} {item.version}"
            for name, item in sorted(self.virtualenv.inventory.packages.items())
            if name not in before or before[name].version != item.version
        ]
        note = f"{asker} needs {names}, which the lock lacks. Installed {', '.join(changes)}."
        self.shell.log.note(note)
        state = self.virtualenv.state
        added = sorted(state.inventory.packages.keys() - before.keys())
        self.save(notes=(*state.notes, note), additions=(*state.additions, *added))
