"""Reading and completing wheels."""

import base64
import hashlib
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from email import message_from_bytes
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name


@dataclass(frozen=True)
class Metadata:
    name: str
    version: str
    requirements: list[Requirement]
    extras: set[str]


def read_metadata(wheel: Path) -> Metadata:
    with zipfile.ZipFile(wheel) as archive:
        fields = message_from_bytes(archive.read(_information(archive, "METADATA")))
    return Metadata(
        canonicalize_name(fields["Name"]),
        fields["Version"],
        [Requirement(line) for line in fields.get_all("Requires-Dist", [])],
        {canonicalize_name(extra) for extra in fields.get_all("Provides-Extra", [])},
    )


def add_libraries(skeleton: Path, libraries: Mapping[str, Path], target: Path) -> None:
    """Write the wheel that setup.py made, with the libraries that it left to the pool."""
    with (
        zipfile.ZipFile(skeleton) as original,
        zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as wheel,
    ):
        record = _information(original, "RECORD")
        rows = original.read(record).decode().splitlines()
        for name, file in libraries.items():
            content = file.read_bytes()
            checksum = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
            rows.append(f"{name},sha256={checksum},{len(content)}")
            wheel.write(file, name)
        for member in original.infolist():
            if member.filename != record:
                wheel.writestr(member, original.read(member), compresslevel=1)
        wheel.writestr(record, "\n".join([*rows, ""]))


def unpack_generated(wheel: Path, tree: Path) -> None:
    """Tests import the tree, not the wheel, so the tree needs what the build made: ops and version files."""
    with zipfile.ZipFile(wheel) as archive:
        for name in archive.namelist():
            package, nested, _ = name.partition("/")
            if (not nested or (tree / package).is_dir()) and not (tree / name).exists():
                archive.extract(name, tree)


def _information(archive: zipfile.ZipFile, file: str) -> str:
    return next(
        name for name in archive.namelist() if name.endswith(f".dist-info/{file}") and name.count("/") == 1
    )
