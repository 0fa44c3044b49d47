import os
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest
from support.repositories import write
from support.rig import PROGRAMS, Result, Rig

from dsci.store.home import Home
from dsci.store.residents import residents

# Stands for torch: a package that is not the project's, and that reads a variable on import.
HEAVY = {
    "heavy/__init__.py": "import os\nIMPORTED_IN = os.getpid()\nMOOD = os.environ.get('HEAVY_MOOD')\n",
    # As setuptools does, it brings a folder of modules of its own.
    "heavy/extra.py": "SIZE = 3\nimport os, sys\nsys.path.append(os.path.dirname(__file__) + '/vendor')\nimport vendored\n",
    "heavy/vendor/vendored.py": "",
}
PACKAGE = "import heavy\nimport heavy.extra\nGREETING = 'hello'\ndef size():\n    return heavy.extra.SIZE\n"


@dataclass
class Daily:
    """Types `dsci test` for the miniature."""

    rig: Rig
    site: Path

    def command(self, *arguments, phase="plain"):
        job = ["--job", "mini_tests", *self.rig.options, "--phase", phase, "--env", f"PYTHONPATH={self.site}"]
        return list(map(str, [PROGRAMS / "dsci", "test", *job, *arguments]))

    def test(self, *arguments, phase="plain", **variables):
        done = self.rig.execute(self.command(*arguments, phase=phase), **variables)
        runs = sorted(name for name in os.listdir(self.rig.home / "runs") if name != ".locks")
        return Result(done.status, done.output, self.rig.home / "runs" / runs[-1] if runs else None)

    def write(self, files):
        write(self.rig.cwd, files)

    @property
    def residents(self) -> list[psutil.Process]:
        return [resident.process for resident in residents(Home(self.rig.home))]


@pytest.fixture
def daily(rig, tmp_path):
    write(tmp_path / "site", HEAVY)
    write(rig.cwd, {"deepspeed/__init__.py": PACKAGE})
    (rig.home / "runs").mkdir(exist_ok=True)
    yield Daily(rig, tmp_path / "site")
    for resident in residents(Home(rig.home)):
        resident.stop()
    for recipe in rig.home.glob("workspaces/*/preloader/preloaded-imports.json"):
        recipe.unlink()
