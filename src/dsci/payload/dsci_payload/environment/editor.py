"""Runs at each start of the interpreter that `dsci python` has made for editors."""

from __future__ import annotations

import json
import os
import site
import sys
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

_IS_SET_UP = "DSCI_EDITOR"


def start(settings_file: str) -> None:
    with open(settings_file, "rb") as file:
        settings = json.load(file)
    if not os.path.isdir(settings["packages"]):
        print("The job's packages are gone. `dsci python` brings them back.", file=sys.stderr)
        return
    site.addsitedir(settings["packages"])
    sys.meta_path.insert(0, _BuiltModules(settings["packages"]))
    # A test's own process has them already, and may have changed them for this one.
    if os.environ.get(_IS_SET_UP) != settings_file:
        os.environ.update(settings["variables"], **{_IS_SET_UP: settings_file})


class _BuiltModules:
    """The checkout lacks what setup.py makes, or has it from another build: its version file and its ops."""

    def __init__(self, packages: str) -> None:
        self._packages = packages

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        if not (name.startswith("deepspeed.") and name.endswith(("_op", ".git_version_info_installed"))):
            return None
        spec = PathFinder.find_spec(name, [os.path.join(self._packages, *name.split(".")[:-1])])
        is_built = spec and str(spec.origin).endswith((".so", "_installed.py"))
        return spec if is_built else None
