"""The processor, the shared memory and the file systems of this machine."""

import fcntl
import os
import re
import tempfile
from pathlib import Path

import psutil

_FEWEST_FREE_BYTES = 4 << 20
_FEWEST_FREE_FILES = 16


def cpu_field(name: str) -> str:
    match = re.search(rf"^{name}\s*:(.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return match[1].strip() if match else ""


def shared_memory_gib() -> float:
    return psutil.disk_usage("/dev/shm").total / 2**30 if os.path.isdir("/dev/shm") else 0.0


def free_shared_memory_mib() -> int:
    return psutil.disk_usage("/dev/shm").free >> 20 if os.access("/dev/shm", os.W_OK) else 0


def nearest_existing(path: Path) -> Path:
    return next(place for place in (path, *path.parents) if os.path.exists(place))


def is_full(folder: Path) -> bool:
    """Whether a file system that can be written has next to no bytes or files left."""
    facts = os.statvfs(nearest_existing(folder))
    blocks = facts.f_bavail if os.getuid() else facts.f_bfree
    # Some file systems count neither.
    lacks_bytes = facts.f_blocks > 0 and blocks * facts.f_frsize < _FEWEST_FREE_BYTES
    lacks_files = facts.f_files > 0 and facts.f_ffree < _FEWEST_FREE_FILES
    return not facts.f_flag & os.ST_RDONLY and (lacks_bytes or lacks_files)


def folder_problem(folder: Path) -> str:
    """Why programs and libraries could not be made and run there. The folder need not exist yet."""
    existing = nearest_existing(folder)
    if not existing.is_dir():
        return f"cannot be made, because {existing} is a file"
    flags = os.statvfs(existing).f_flag
    if flags & os.ST_RDONLY:
        return "is on a read-only file system"
    if not os.access(existing, os.W_OK | os.X_OK):
        return "is not writable" if existing == folder else f"is in {existing}, which is not writable"
    return "is on a file system that is mounted noexec" if flags & os.ST_NOEXEC else _failed_trial(existing)


def _failed_trial(folder: Path) -> str:
    """Permissions do not tell what a file system can do."""
    problem = f"cannot be written, or made in {folder}"
    try:
        with (
            tempfile.TemporaryDirectory(prefix=".dsci-", dir=folder) as trial,
            open(f"{trial}/file", "w") as file,
        ):
            problem = "is on a file system without locks"
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            problem = "is on a file system without symbolic links"
            os.symlink("file", f"{trial}/link")
    except OSError as error:
        return f"{problem} ({error.strerror})"
    return ""


def supports_direct_io(folder: Path) -> bool:
    """Opens an unnamed file, so the probe leaves nothing behind."""
    try:
        os.close(os.open(nearest_existing(folder), os.O_TMPFILE | os.O_WRONLY | os.O_DIRECT))
    except OSError:
        return False
    return True
