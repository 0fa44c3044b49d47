"""The lines of CONTRIBUTING.md and the Makefile that should now say `dsci`. They are only printed."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from dsci.github.generated import read_text
from dsci.report.plain import one_line

_FILES = ("CONTRIBUTING.md", "Makefile")
_PYTEST = re.compile(r"(?:python3? -m )?pytest(?= |$)")


def suggested_changes(root: Path, requirement: str) -> Iterator[str]:
    texts = {name: read_text(root / name) for name in _FILES if (root / name).is_file()}
    changes = [
        f"  {name}:{number}\n    - {one_line(line)}\n    + {one_line(_with_dsci(line))}"
        for name, text in texts.items()
        for number, line in enumerate(map(str.strip, text.splitlines()), 1)
        if _PYTEST.match(line) and "unit" in line
    ]
    if _FILES[0] in texts and "dsci" not in texts[_FILES[0]]:
        install = shlex.join(["pip", "install", requirement])
        changes.append(f"  {_FILES[0]}, where it says how to test\n    + {install}\n    + dsci check")
    if changes:
        yield "So that contributors run what CI runs, change these lines yourself:"
        yield from changes


def _with_dsci(line: str) -> str:
    """The job decides by itself whether to fork."""
    return _PYTEST.sub("dsci test", line.replace(" --forked", ""), 1)
