"""`dsci init`: giving a DeepSpeed checkout the sessions, the tasks and the workflows."""

from collections.abc import Sequence
from pathlib import Path

from dsci.github.package_source import package_source
from dsci.github.render import PACKAGE_FILE, render_files
from dsci.host.files import write_atomically
from dsci.model.errors import Failure
from dsci.model.job import Job
from dsci.project.checkout import enclosing_checkout, missing_landmarks

_NOXFILE = "from dsci.commands.sessions import register_sessions\n\nregister_sessions()\n"
_TASKS = 'from dsci.commands.tasks import namespace\n\n__all__ = ["namespace"]\n'
_PACKAGE_NOTE = "# The deepspeed-ci that the workflows install. After a change, run `invoke workflows`.\n"


def adopt(jobs: Sequence[Job], folder: Path, package: str, force: bool) -> list[str]:
    """Write all the files or none, and return the paths of those that changed."""
    root = enclosing_checkout(folder)
    if root is None:
        raise Failure(
            f"{folder} is not in a DeepSpeed checkout: it has no {', '.join(missing_landmarks(folder))}.",
            "Run `dsci init` inside one.",
        )
    source = package_source(package)
    texts = {
        "noxfile.py": _NOXFILE,
        "tasks.py": _TASKS,
        PACKAGE_FILE: f"{_PACKAGE_NOTE}{source.requirement}\n",
        **render_files(jobs),
    }
    wanted = {name: text.encode() for name, text in texts.items()} | source.files
    changed = [name for name, content in wanted.items() if not _holds(root / name, content)]
    taken = [name for name in changed if (root / name).exists() or (root / name).is_symlink()]
    if taken and not force:
        listing = "".join(f"\n  {name}" for name in taken)
        raise Failure(
            f"These files exist, so nothing was written:{listing}", "Run `dsci init --force` to replace them."
        )
    for name in changed:
        write_atomically(root / name, wanted[name])
    return changed


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.read_bytes() == content
