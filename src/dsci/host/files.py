"""Writing files so that a kill at any moment leaves the old content or the new."""

import hashlib
import os
import shutil
import stat
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec


@contextmanager
def errors_naming(path: str | Path) -> Iterator[None]:
    """An error in writing or locking an open file does not say which file that is."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or str(path)
        raise


def write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        with errors_naming(path):
            draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def remove(path: Path) -> None:
    """Delete a file, link or folder if it is there. Links are never followed."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except OSError:
        # Tests leave read-only folders behind. And before Python 3.13, rmtree's errors lack the folder.
        with suppress(OSError):
            path.chmod(stat.S_IRWXU)
        for child in list(path.iterdir()):
            remove(child)
        path.rmdir()


def empty_folder(path: Path) -> Path:
    remove(path)
    path.mkdir(parents=True)
    return path


def unpack(archive: Path, folder: Path) -> None:
    with tarfile.open(archive) as members:
        # Debian 12's Python has no `filter` argument, and ignores this attribute.
        members.extraction_filter = getattr(tarfile, "data_filter", None)
        # Its root would give the files to the archive's owner, and the user could not delete them.
        for member in members:
            member.uid, member.gid, member.uname, member.gname = os.getuid(), os.getgid(), "", ""
        members.extractall(folder)


def file_sha256(path: Path) -> str:
    checksum = hashlib.sha256()
    with path.open("rb") as stream:
        while block := stream.read(1 << 20):
            checksum.update(block)
    return checksum.hexdigest()


def digest(*parts: object) -> str:
    """A short key for plain data."""
    try:
        encoded = msgspec.json.encode(parts, enc_hook=str, order="deterministic")
    except UnicodeEncodeError:
        # A file name that is not UTF-8.
        encoded = ascii(msgspec.to_builtins(parts, enc_hook=str, order="deterministic")).encode()
    return hashlib.sha256(encoded).hexdigest()[:16]
