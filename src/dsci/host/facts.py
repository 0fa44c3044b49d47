"""The processor, the shared memory and the file systems of this machine."""

import fcntl
import os
import platform
import re
import tempfile
from pathlib import Path

import psutil

from dsci.model.errors import Failure


def require_linux() -> None:
    if (system := platform.system()) != "Linux":
        raise Failure(
            f"Jobs need Linux, and this is {system.replace('Darwin', 'macOS')}.",
            "Run the job on a Linux machine, or in a Linux container or virtual machine.",
        )


def cpu_field(name: str) -> str:
    match = re.search(rf"^{name}\s*:(.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return match[1].strip() if match else ""


def shared_memory_gib() -> float:
    return psutil.disk_usage("/dev/shm").total / 2**30 if os.path.isdir("/dev/shm") else 0.0


def free_shared_memory_mib() -> int:
    return psutil.disk_usage("/dev/shm").free >> 20 if os.access("/dev/shm", os.W_OK) else 0


def nearest_existing(path: Path) -> Path:
    return next(place for place in (path, *path.parents) if os.path.exists(place))


def is_full(folder: Path, wanted_bytes: int = 4 << 20, wanted_files: int = 16) -> bool:
    """Whether a file system that can be written has less room left than that."""
    facts = os.statvfs(nearest_existing(folder))
    blocks = facts.f_bavail if os.getuid() else facts.f_bfree
    # Some file systems count neither.
    lacks_bytes = facts.f_blocks > 0 and blocks * facts.f_frsize < wanted_bytes
    lacks_files = facts.f_files > 0 and facts.f_ffree < wanted_files
    return not facts.f_flag & os.ST_RDONLY and (lacks_bytes or lacks_files)


def writing_problem(folder: Path) -> str:
    """Why no file could be made there. The folder need not exist yet."""
    existing = next(place for place in (folder, *folder.parents) if os.path.lexists(place))
    subject = "is" if existing == folder else f"is in {existing}, which is"
    if not os.path.isdir(existing):
        return f"{subject} a file" if os.path.exists(existing) else f"{subject} a link that leads nowhere"
    facts = os.statvfs(existing)
    if any(len(os.fsencode(name)) > facts.f_namemax > 0 for name in folder.relative_to(existing).parts):
        return "has too long a name"
    if facts.f_flag & os.ST_RDONLY:
        return "is on a read-only file system"
    return "" if os.access(existing, os.W_OK | os.X_OK) else f"{subject} not writable"


def folder_problem(folder: Path) -> str:
    """Why programs and libraries could not be made and run there. The folder need not exist yet."""
    if problem := writing_problem(folder):
        return problem
    existing = nearest_existing(folder)
    if os.statvfs(existing).f_flag & os.ST_NOEXEC:
        return "is on a file system that is mounted noexec"
    return _failed_trial(existing)


def _failed_trial(folder: Path) -> str:
    """Permissions do not tell what a file system can do."""
    problem = f"cannot be written, or made in {folder}"
    try:
        with (
            tempfile.TemporaryDirectory(prefix=".dsci-", dir=folder) as trial,
            open(f"{trial}/file", "wb", buffering=0) as file,
        ):
            # An empty file would fit into any quota.
            file.write(bytes(4096))
            problem = "is on a file system without locks"
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            problem = "is on a file system without symbolic links"
            os.symlink("file", f"{trial}/link")
    except OSError as error:
        return f"{problem} ({error.strerror})"
    return ""


def temporary_folder() -> str:
    """Empty if none can be written. Python's last resort is the current folder, which is the user's."""
    try:
        folder = tempfile.gettempdir()
    except FileNotFoundError:
        return ""
    return "" if folder == os.getcwd() and folder not in ("/tmp", os.environ.get("TMPDIR")) else folder


def supports_direct_io(folder: Path) -> bool:
    """Opens an unnamed file, so the probe leaves nothing behind."""
    try:
        os.close(os.open(nearest_existing(folder), os.O_TMPFILE | os.O_WRONLY | os.O_DIRECT))
    except OSError:
        return False
    return True
