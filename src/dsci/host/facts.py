"""The processor, the shared memory and the file systems of this machine."""

import os
import re
from pathlib import Path

import psutil


def cpu_field(name: str) -> str:
    match = re.search(rf"^{name}\s*:(.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return match[1].strip() if match else ""


def shared_memory_gib() -> float:
    return psutil.disk_usage("/dev/shm").total / 2**30 if os.path.isdir("/dev/shm") else 0.0


def supports_direct_io(folder: Path) -> bool:
    """Opens an unnamed file, so the probe leaves nothing behind."""
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    try:
        os.close(os.open(existing, os.O_TMPFILE | os.O_WRONLY | os.O_DIRECT))
    except OSError:
        return False
    return True
