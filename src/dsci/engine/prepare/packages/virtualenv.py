"""The job's virtualenv: reused while its fingerprint matches, otherwise made again."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from dsci.engine.prepare.packages.interpreter import Interpreter
from dsci.engine.prepare.packages.inventory import Inventory
from dsci.host.files import digest
from dsci.host.json_files import read_cached_json
from dsci.project.requirement_files import Locked
from dsci.store.reuse import differences


@dataclass(frozen=True)
class VirtualenvState:
    """Kept inside the virtualenv, and only while no install is under way."""

    fingerprint: dict[str, str]
    inventory: Inventory
    # The distributions' folders, which show an install that somebody else made.
    listing: list[str] = field(default_factory=list)
    # A digest of the sources' requirements, once something beyond the lock was installed for them.
    extended_for: str = ""
    # What was installed, to be noted again by each run that reuses it.
    notes: tuple[str, ...] = ()
    # For each project built here, the key of the installed build.
    builds: dict[str, str] = field(default_factory=dict)
    # The packages from beyond the lock, and a digest of what DeepSpeed's wheel required when they came.
    additions: tuple[str, ...] = ()
    deepspeed_requires: str = ""
    # For each project: a digest of the requirements that were found to be met, and of the packages then.
    met: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Virtualenv:
    folder: Path
    interpreter: Interpreter
    lock: Mapping[str, Locked]
    # A digest of what the sources require.
    requirements_digest: str
    state: VirtualenvState
    # They put its programs on PATH.
    variables: Mapping[str, str]

    @property
    def inventory(self) -> Inventory:
        return self.state.inventory

    @property
    def key(self) -> str:
        return digest(self.state.fingerprint)

    @property
    def site_packages(self) -> Path:
        return site_packages(self.folder)

    def version(self, name: str) -> str:
        installed = self.inventory.packages.get(name)
        return installed.version if installed else ""


def state_file(venv: Path) -> Path:
    return venv / "dsci-state.json"


def site_packages(venv: Path) -> Path:
    """A dry run has no virtualenv to look at, and prints the placeholder."""
    return next(venv.glob("lib/python*/site-packages"), venv / "lib/python<version>/site-packages")


def distributions(folder: Path) -> list[str]:
    names = os.listdir(folder) if folder.is_dir() else []
    return sorted(name for name in names if name.endswith((".dist-info", ".egg-info", ".egg-link", ".pth")))


def stored_state(venv: Path) -> VirtualenvState | None:
    return read_cached_json(state_file(venv), VirtualenvState)


def reusable_state(
    venv: Path, fingerprint: Mapping[str, str], requirements_digest: str
) -> VirtualenvState | str:
    """The virtualenv's state if it can be used again, or else what changed."""
    if not venv.exists():
        return "there is none yet"
    if not (state := stored_state(venv)):
        return "its last install did not finish"
    if changes := differences(state.fingerprint, fingerprint):
        return changes
    if touched := set(state.listing) ^ set(distributions(site_packages(venv))):
        return f"something else changed it ({', '.join(sorted(touched)[:4])})"
    if state.extended_for not in ("", requirements_digest):
        return "it holds packages that another source asked for"
    return state
