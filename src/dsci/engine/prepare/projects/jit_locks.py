"""torch waits for ever on the `lock` file of a JIT build that was killed. A live builder has it open."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from dsci.engine.core.payload import patches
from dsci.engine.prepare.prepared import Prepared
from dsci.host.files import remove
from dsci.host.supervisor import in_background

_SWEEP_SECONDS = 3


def torch_frees_its_locks(prepared: Prepared) -> bool:
    """The newest torch takes a lock that ends with its process, and leaves the file behind on purpose."""
    virtualenv = prepared.virtualenv
    hosts = virtualenv.interpreter.site_packages if prepared.plan.uses_host_torch else []
    builders = (
        Path(folder, "torch/utils/cpp_extension.py") for folder in (str(virtualenv.site_packages), *hosts)
    )
    # Only the source can tell, since this process never imports torch.
    sources = [file.read_bytes() for file in builders if file.is_file()]
    if any(b"FileBaton(" not in source and b"FileLock(" not in source for source in sources):
        prepared.shell.log.note(patches.missing_message("torch.utils.cpp_extension:_jit_compile"))
    # A lock of an unknown kind is left alone.
    return any(b"FileBaton(" not in source for source in sources)


def clear_interrupted_builds(folder: Path) -> list[str]:
    """Delete the JIT builds of dead processes, and name their ops. No test may be running."""
    interrupted = [lock.parent for lock in _abandoned(folder)]
    for path in [*folder.glob("ready-*"), *interrupted] if interrupted else ():
        remove(path)
    return [path.name for path in interrupted]


@contextmanager
def no_abandoned_locks(prepared: Prepared) -> Iterator[None]:
    """Delete the locks of dead builders while pytest runs. Their folders stay for the waiting ranks."""
    if torch_frees_its_locks(prepared):
        yield
        return
    folder = Path(prepared.shell.variables["TORCH_EXTENSIONS_DIR"])
    # An earlier process may have died while it compiled an op.
    clear_interrupted_builds(folder)

    def sweep(done: threading.Event) -> None:
        before: set[tuple[Path, int]] = set()
        while not done.wait(_SWEEP_SECONDS):
            with suppress(FileNotFoundError):
                now = {(lock, lock.stat().st_mtime_ns) for lock in _abandoned(folder)}
                # Seen twice, because a live builder closes its lock just before it deletes it.
                for lock, _ in now & before:
                    for path in (*folder.glob("ready-*"), lock):
                        path.unlink()
                    prepared.shell.log.note(
                        f"Removed a lock that a killed process left on the JIT op {lock.parent.name}."
                    )
                before = now

    with in_background(sweep):
        yield


def _abandoned(folder: Path) -> list[Path]:
    return [lock for lock in folder.glob("*/lock") if not _is_open(lock)]


def _is_open(path: Path) -> bool:
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if any(file.path == str(path) for file in process.open_files()):
                return True
    return False
