"""Compilations of one source that differ only in macros which none of its files mentions.

DeepSpeed builds `transformer` twice, the second time with `-D__STOCHASTIC_MODE__`.
"""

import re
import shutil
from collections.abc import Iterable

from dsci.engine.prepare.compiling.unit import Unit

# Any other macro might have a name that a header pastes together, which no search would find.
_PLAIN_MACRO = re.compile(r"-D(TORCH_EXTENSION_NAME|__STOCHASTIC_MODE__)(=\w*)?")


def find_twins(units: Iterable[Unit]) -> dict[Unit, Unit]:
    """For each unit that may be able to borrow another's object, that other unit."""
    first: dict[tuple[str, ...], Unit] = {}
    twins = {}
    for unit in units:
        key = (unit.source, *(flag for flag in unit.flags if not _PLAIN_MACRO.fullmatch(flag)))
        if first.setdefault(key, unit) is not unit:
            twins[unit] = first[key]
    return twins


def borrow_object(unit: Unit, compiled: Unit) -> bool:
    """Copy the other's object and list of headers, if the macros that differ cannot have mattered."""
    macros = {flag[2:].partition("=")[0].encode() for flag in set(unit.flags) ^ set(compiled.flags)}
    for name in compiled.files_read():
        content = (unit.folder / name.replace("\\ ", " ")).read_bytes()
        if any(macro in content for macro in macros):
            return False
    shutil.copy(unit.folder / compiled.output, unit.folder / unit.output)
    (unit.folder / f"{unit.output}.d").write_text(f"{unit.output}: {' '.join(compiled.files_read())}\n")
    return True
