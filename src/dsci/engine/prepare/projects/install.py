"""Installing a wheel that was built here and what it requires, and checking that the pins still hold."""

import glob
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import Command
from dsci.engine.core.step import Description
from dsci.engine.prepare.packages.installer import ALWAYS_HELD
from dsci.engine.prepare.packages.inventory import take_inventory
from dsci.engine.prepare.packages.uv import uv
from dsci.engine.prepare.packages.virtualenv import distributions
from dsci.engine.prepare.prepared import Check, Prepared
from dsci.engine.prepare.projects.wheel import read_metadata, unpack_generated
from dsci.host.files import digest
from dsci.model.errors import Failure
from dsci.model.job import DEEPSPEED


def wheel_command(plan: Plan, wheel: Path) -> Command:
    # --no-cache: every build would otherwise stay in uv's cache.
    options = ("--no-deps", "--no-index", "--no-cache", "--reinstall", "--link-mode=copy")
    return Command(uv("pip", "install", "--python", plan.workspace.python, *options, wheel))


def install_requirements(
    prepared: Prepared, project: str, wheel: Path, extras: Sequence[str], *, hold_all: bool
) -> Prepared:
    metadata = read_metadata(wheel)
    for extra in extras:
        if canonicalize_name(extra) not in (metadata.provides_extra or ()):
            prepared.shell.log.note(
                f"{project} {metadata.version} has no extra {extra!r}; going on without it."
            )
    inventory = prepared.virtualenv.inventory
    installer = prepared.installer()
    wanted = [item for item in metadata.requires_dist or () if inventory.applies(item, extras)]
    if project == DEEPSPEED:
        installer.drop_additions_unless(digest(sorted(map(str, wanted))))
    installer.satisfy(wanted, project, hold_all=hold_all)
    return replace(prepared, virtualenv=installer.virtualenv)


def install_wheel(prepared: Prepared, project: str, wheel: Path, key: str) -> Prepared:
    """Install a project's wheel, unless the build with this key is installed already."""
    plan, installer = prepared.plan, prepared.installer()
    builds = prepared.virtualenv.state.builds
    if not key or builds.get(project) != key:
        with installer.changing(builds={**builds, project: key}):
            prepared.shell.execute(f"Installing {project}", wheel_command(plan, wheel))
    if any(action.project == project and action.needs_deepspeed for action in plan.actions):
        unpack_generated(wheel, plan.workspace.tree(project))
    metadata = read_metadata(wheel)
    name, version = canonicalize_name(metadata.name), str(metadata.version)
    prepared.shell.log.findings.revisions[project].version = version
    if name in prepared.virtualenv.lock:
        # It replaced a locked release, so the virtualenv no longer matches the lock alone.
        installer.save(extended_for=prepared.virtualenv.requirements_digest)
    return replace(prepared, virtualenv=installer.virtualenv, built={**prepared.built, name: version})


def update_copies(names: Sequence[str], tree: Path, site_packages: Path) -> None:
    """Bring the installed files in step with the tree's, by content. That spares a new wheel."""
    for name in names:
        content, installed = _read(f"{tree}/{name}"), f"{site_packages}/{name}"
        if not os.path.isfile(installed) or _read(installed) != content:
            target = Path(installed)
            # Bytecode is matched to its source by size and whole seconds only.
            for bytecode in target.parent.glob(f"__pycache__/{glob.escape(target.stem)}.*.pyc"):
                bytecode.unlink()
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(content)


def _read(path: str) -> bytes:
    # pathlib would double the time of a run in which nothing changed.
    with open(path, "rb", buffering=0) as file:
        return file.read()


class CheckPins(Check):
    """The step after the last install: is what was asked for still what is there?"""

    name = "check pins"

    def perform(self) -> None:
        virtualenv = self.prepared.virtualenv
        for note in virtualenv.state.notes:
            self.shell.log.note(note)
        # A setup.py can install packages of its own.
        unchanged = virtualenv.state.listing == distributions(virtualenv.site_packages)
        packages = (virtualenv.inventory if unchanged else take_inventory(self.plan, self.shell)).packages
        held = (*ALWAYS_HELD, *dict(self.plan.options.versions))
        asked = {name: locked.version for name, locked in virtualenv.lock.items() if name in held}
        if self.plan.uses_host_torch:
            asked = {
                name: version for name, version in asked.items() if name in packages and packages[name].own
            }
            if packages["torch"].own:
                raise Failure(f"torch {packages['torch'].version} was installed over the host's.")
        for name, version in {**asked, **self.prepared.built}.items():
            found = packages[name].version if name in packages else ""
            if not found or not SpecifierSet(f"=={version}").contains(found, prereleases=True):
                raise Failure(f"{name} should be {version}, but it is {found or 'not installed'}.")
            self.shell.log.say(f"{name} {found}")

    def describe(self) -> Description:
        yield f"Compares the installed {', '.join(ALWAYS_HELD)} and companions with what was asked for."
