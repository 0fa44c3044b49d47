"""DeepSpeed's op builders, as far as their text shows. Importing them would need torch."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

_CLASS = re.compile(r"^class ", re.MULTILINE)
_SETTING = re.compile(r"""^\s+(NAME|BUILD_VAR)\s*=\s*['"](\w+)""", re.MULTILINE)
_SOURCE = re.compile(r"""(\w[\w.-]*\.(?:c|cc|cpp|cu))['"]""")


@dataclass(frozen=True)
class Builder:
    op: str
    # As in `DS_BUILD_AIO`. The op's name if it sets none.
    variable: str
    file: Path
    # Their file names. Empty if the builder does not spell them out.
    sources: frozenset[str]


def builders_in(folder: Path) -> Iterator[Builder]:
    for file in sorted(folder.glob("*.py")):
        for body in _CLASS.split(file.read_text(errors="replace")):
            settings = dict(_SETTING.findall(body))
            if op := settings.get("NAME"):
                yield Builder(op, settings.get("BUILD_VAR", op), file, frozenset(_SOURCE.findall(body)))


def sources_of_all_builders(root: Path) -> set[str]:
    """The file names that any builder has, for whichever accelerator."""
    texts = (file.read_text(errors="replace") for file in (root / "op_builder").rglob("*.py"))
    return {name for text in texts for name in _SOURCE.findall(text)}
