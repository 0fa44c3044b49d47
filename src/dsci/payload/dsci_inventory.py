"""Lists the installed packages, without importing any."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import re
import runpy
import sys
from pathlib import Path
from typing import Any

from dsci_exchange import serve
from dsci_interpreter import markers


def inventory(_request: dict[str, Any]) -> dict[str, Any]:
    packages: dict[str, Any] = {}
    for distribution in importlib.metadata.distributions():
        fields = distribution.metadata
        if "Name" not in fields:
            continue
        name = re.sub(r"[-_.]+", "-", fields["Name"]).lower()
        own = str(distribution.locate_file("")).startswith(f"{sys.prefix}/")
        # The first on the path is the one that gets imported.
        requires = fields.get_all("Requires-Dist") or [] if own else []
        packages.setdefault(name, {"version": fields["Version"], "requires": requires, "own": own})
    return {"markers": markers(), "packages": packages, "torch_cuda": _torch_cuda()}


def _torch_cuda() -> str:
    torch = importlib.util.find_spec("torch")
    if not torch or not torch.origin:
        return ""
    return runpy.run_path(str(Path(torch.origin).with_name("version.py"))).get("cuda") or ""


if __name__ == "__main__":
    serve(inventory)
