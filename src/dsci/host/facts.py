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


def free_shared_memory_mib() -> int:
    return psutil.disk_usage("/dev/shm").free >> 20 if os.access("/dev/shm", os.W_OK) else 0


def nearest_existing(path: Path) -> Path:
    return next(place for place in (path, *path.parents) if os.path.exists(place))


def folder_problem(folder: Path) -> str:
    """Why programs and libraries could not be made and run there. The folder need not exist yet."""
    existing = nearest_existing(folder)
    if not existing.is_dir():
        return f"cannot be made, because {existing} is a file"
    flags = os.statvfs(existing).f_flag
    if flags & os.ST_RDONLY:
        return "is on a read-only file system"
    if not os.access(existing, os.W_OK | os.X_OK):
        return "is not writable"
    return "is on a file system that is mounted noexec" if flags & os.ST_NOEXEC else ""


def supports_direct_io(folder: Path) -> bool:
    """Opens an unnamed file, so the probe leaves nothing behind."""
    try:
        os.close(os.open(nearest_existing(folder), os.O_TMPFILE | os.O_WRONLY | os.O_DIRECT))
    except OSError:
        return False
    return True
