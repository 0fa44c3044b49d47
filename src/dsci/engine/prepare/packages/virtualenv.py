"""The job's virtualenv: reused while its fingerprint matches, otherwise made again."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from dsci.engine.core.run import Run
from dsci.engine.prepare.packages.interpreter import Interpreter
from dsci.engine.prepare.packages.inventory import Inventory, take_inventory
from dsci.host.files import digest, write_atomically
from dsci.project.pins import Locked


@dataclass
class State:
    """Kept inside the virtualenv, and only while no install is under way."""

    fingerprint: dict[str, str]
    inventory: Inventory
    # The distributions' folders, which show an install that somebody else made.
    listing: list[str] = field(default_factory=list)
    # A digest of the sources' requirements, once something beyond the lock was installed for them.
    extended_for: str = ""
    # What was installed, to be noted again by each run that reuses it.
    notes: list[str] = field(default_factory=list)
    # For each project built here, the key of the installed build.
    builds: dict[str, str] = field(default_factory=dict)


@dataclass
class Environment:
    run: Run
    interpreter: Interpreter
    lock: Mapping[str, Locked]
    # A digest of what the sources require.
    demands: str
    state: State

    @property
    def inventory(self) -> Inventory:
        return self.state.inventory

    @property
    def key(self) -> str:
        return digest(self.state.fingerprint)

    def version(self, name: str) -> str:
        installed = self.inventory.packages.get(name)
        return installed.version if installed else ""

    def changed_behind_its_back(self) -> bool:
        """A setup.py can install packages of its own."""
        return self.state.listing != distributions(site_packages(self.run.plan.workspace.venv))

    def note(self, text: str) -> None:
        self.state.notes.append(text)
        self.run.note(text)

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Around an install. If that is cut short, the next run finds no state and starts again."""
        venv = self.run.plan.workspace.venv
        state_file(venv).unlink(missing_ok=True)
        yield
        self.state.inventory = take_inventory(self.run)
        self.state.listing = distributions(site_packages(venv))
        self.save()

    def save(self) -> None:
        write_atomically(state_file(self.run.plan.workspace.venv), msgspec.json.encode(self.state))
        self.run.record.packages = {
            name: item.version for name, item in sorted(self.inventory.packages.items())
        }


def state_file(venv: Path) -> Path:
    return venv / "dsci-state.json"


def site_packages(venv: Path) -> Path:
    return next(venv.glob("lib/python*/site-packages"), venv / "lib")


def distributions(folder: Path) -> list[str]:
    names = os.listdir(folder) if folder.is_dir() else []
    return sorted(name for name in names if name.endswith((".dist-info", ".egg-info", ".egg-link", ".pth")))


def reusable_state(venv: Path, fingerprint: Mapping[str, str], demands: str) -> State | str:
    """The virtualenv's state if it can be used again, or else what changed."""
    if not venv.exists():
        return "there is none yet"
    try:
        state = msgspec.json.decode(state_file(venv).read_bytes(), type=State)
    except (OSError, msgspec.DecodeError):
        return "its last install did not finish"
    old = state.fingerprint
    if changes := [
        f"{name} {old.get(name, 'absent')} -> {fingerprint.get(name, 'absent')}"
        for name in sorted({*old, *fingerprint})
        if old.get(name) != fingerprint.get(name)
    ]:
        return "; ".join(changes[:8]) + (f"; and {len(changes) - 8} more" if len(changes) > 8 else "")
    if touched := set(state.listing) ^ set(distributions(site_packages(venv))):
        return f"something else changed it ({', '.join(sorted(touched)[:4])})"
    if state.extended_for not in ("", demands):
        return "it holds packages that another source asked for"
    return state
