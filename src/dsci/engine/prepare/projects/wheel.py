"""Reading and completing wheels."""

import shutil
import zipfile
from collections.abc import Mapping
from pathlib import Path

from packaging.metadata import Metadata
from wheel.wheelfile import WheelFile

from dsci.store.mirror import is_litter


def read_metadata(path: Path) -> Metadata:
    with WheelFile(path) as wheel:
        return Metadata.from_email(wheel.read(f"{wheel.dist_info_path}/METADATA"), validate=False)


def add_libraries(skeleton: Path, libraries: Mapping[str, Path], target: Path) -> None:
    """Write the wheel that setup.py made, with the libraries that it left to the pool."""
    if not libraries:
        shutil.copy(skeleton, target)
        return
    with WheelFile(skeleton) as original, WheelFile(target, "w") as wheel:
        for name, file in libraries.items():
            wheel.write(str(file), name)
        for member in original.infolist():
            if member.filename != original.record_path:
                wheel.writestr(member, original.read(member))


def unpack_generated(wheel: Path, tree: Path) -> None:
    """Tests import the tree, not the wheel, so the tree needs what the build made: ops and version files."""
    with zipfile.ZipFile(wheel) as archive:
        for name in archive.namelist():
            package, nested, _ = name.partition("/")
            # A checkout that was made from an sdist tracks the version file of the release's own build.
            is_generated = is_litter(name) or not (tree / name).exists()
            if is_generated and (not nested or (tree / package).is_dir()):
                archive.extract(name, tree)
