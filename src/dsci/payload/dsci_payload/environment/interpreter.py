"""Describes the Python that runs it."""

from __future__ import annotations

import os
import platform
import sys
from typing import Any

from dsci_payload.exchange import serve


def markers() -> dict[str, str]:
    """The values of environment markers that can differ from those of deepspeed-ci's own Python."""
    version = platform.python_version()
    return {
        "python_version": ".".join(platform.python_version_tuple()[:2]),
        "python_full_version": version,
        "implementation_version": version,
    }


def describe(_request: dict[str, Any]) -> dict[str, Any]:
    # From sys.path, which also has what .pth files and --user add.
    folders = [folder for folder in sys.path if folder.endswith(("site-packages", "dist-packages"))]
    return {
        "executable": sys.executable,
        "identity": f"{' '.join(sys.version.split())} in {sys.base_prefix}",
        "markers": markers(),
        "site_packages": [folder for folder in folders if os.path.isdir(folder)],
    }


if __name__ == "__main__":
    serve(describe)
