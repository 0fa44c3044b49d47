"""Lists the installed packages, without importing any."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import re
import runpy
import sys
from pathlib import Path
from typing import Any

from dsci_payload.environment.interpreter import markers
from dsci_payload.exchange import serve


def inventory(_request: dict[str, Any]) -> dict[str, Any]:
    packages: dict[str, Any] = {}
    plugins: dict[bool, set[str]] = {True: set(), False: set()}
    for distribution in importlib.metadata.distributions():
        fields = distribution.metadata
        if "Name" not in fields:
            continue
        name = re.sub(r"[-_.]+", "-", fields["Name"]).lower()
        own = str(distribution.locate_file("")).startswith(f"{sys.prefix}/")
        plugins[own] |= {entry.name for entry in distribution.entry_points if entry.group == "pytest11"}
        # pytest's plugins fit only some of its versions, so they all come from the lock together.
        if name.startswith("pytest") and not own:
            continue
        # The first on the path is the one that gets imported.
        requires = fields.get_all("Requires-Dist") or [] if own else []
        packages.setdefault(name, {"version": fields["Version"], "requires": requires, "own": own})
    return {
        "markers": markers(),
        "packages": packages,
        "torch_cuda": _torch_cuda(),
        "host_plugins": sorted(plugins[False] - plugins[True]),
    }


def _torch_cuda() -> str:
    torch = importlib.util.find_spec("torch")
    if not torch or not torch.origin:
        return ""
    return runpy.run_path(str(Path(torch.origin).with_name("version.py"))).get("cuda") or ""


if __name__ == "__main__":
    serve(inventory)
