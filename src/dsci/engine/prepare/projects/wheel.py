"""Reading and completing wheels."""

import base64
import csv
import hashlib
import io
import os
import re
import shutil
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from packaging.metadata import Metadata
from wheel.wheelfile import WheelFile

from dsci.store.mirror import is_litter


@dataclass(frozen=True)
class Member:
    content: bytes
    # Its mode, as zip stores it.
    attributes: int


Members = dict[str, Member]


@dataclass(frozen=True)
class Libraries:
    """A zip file of compiled extensions, and their rows for a wheel's RECORD."""

    archive: str
    record: list[tuple[str, str, int]]


def read_metadata(path: Path) -> Metadata:
    with WheelFile(path) as wheel:
        return Metadata.from_email(wheel.read(f"{wheel.dist_info_path}/METADATA"), validate=False)


def read_members(wheel: Path) -> Members:
    with WheelFile(wheel) as archive:
        return {
            member.filename: Member(archive.read(member), member.external_attr)
            for member in archive.infolist()
            if member.filename != archive.record_path
        }


def pack_libraries(files: Mapping[str, Path], folder: Path) -> Libraries:
    archive = folder / "libraries.zip"
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as packed:
        for name, file in files.items():
            packed.write(file, name)
    return Libraries(str(archive), [_record_row(name, file.read_bytes()) for name, file in files.items()])


def write_wheel(target: Path, members: Members, libraries: Libraries | None = None) -> None:
    """`WheelFile` cannot add to an archive, and compressing the libraries again would take longest."""
    if libraries:
        shutil.copyfile(libraries.archive, target)
    rows = [*(libraries.record if libraries else ())]
    rows += [_record_row(name, member.content) for name, member in members.items()]
    metadata = next(name for name in members if re.fullmatch(r"[^/]+\.dist-info/METADATA", name))
    record_path = metadata.removesuffix("METADATA") + "RECORD"
    record = io.StringIO()
    csv.writer(record, lineterminator="\n").writerows([*rows, (record_path, "", "")])
    everything = {**members, record_path: Member(record.getvalue().encode(), members[metadata].attributes)}
    with zipfile.ZipFile(target, "a" if libraries else "w") as wheel:
        for name, member in everything.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = member.attributes
            wheel.writestr(entry, member.content, zipfile.ZIP_DEFLATED, compresslevel=1)


def _record_row(name: str, content: bytes) -> tuple[str, str, int]:
    checksum = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
    return name, f"sha256={checksum}", len(content)


def unpack_generated(wheel: Path, tree: Path) -> None:
    """Tests import the tree, not the wheel, so the tree needs what the build made: ops and version files."""
    with zipfile.ZipFile(wheel) as archive:
        for name in archive.namelist():
            package, nested, _ = name.partition("/")
            # A checkout that was made from an sdist tracks the version file of the release's own build.
            is_generated = not os.path.exists(f"{tree}/{name}") or is_litter(name)
            if is_generated and (not nested or (tree / package).is_dir()):
                archive.extract(name, tree)
