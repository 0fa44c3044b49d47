"""The test functions in a tree, found by their text. Importing them would take longer than a budget has."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from dsci.engine.prepare.sources.targets import Targets, folders_up_to
from dsci.model.job import Phase

# Decorators and their continuation lines belong to the definition below them.
_DEFINITION = r"^(?:{0}@.*\n(?:(?:{0}[ \t)\]#].*)?\n)*)*{0}(?:async def|def|class) (\w+)"
_AT_THE_TOP = re.compile(_DEFINITION.format(""), re.MULTILINE)
_IN_A_CLASS = re.compile(_DEFINITION.format("    "), re.MULTILINE)
_MARK = re.compile(r"\bmark\.(\w+)")
_MARKS_OF_A_FILE = re.compile(r"^pytestmark\b.*(?:\n[ \t].*)*", re.MULTILINE)
_USUAL_MARKERS = re.compile(r"""^addopts\b.*?\s-m\s*["']([^"']*)""", re.MULTILINE)


@dataclass(frozen=True)
class TestFunction:
    """With all its parameters. A class that only inherits its tests counts as one function."""

    # From the root of the project.
    file: str
    # As in `TestEngine::test_step`.
    name: str
    text: str
    # What its class and its file hold besides tests.
    class_text: str
    file_text: str

    @property
    def marks(self) -> set[str]:
        return set(
            _MARK.findall(" ".join([self.text, self.class_text, *_MARKS_OF_A_FILE.findall(self.file_text)]))
        )


def functions_in(file: str, source: str) -> list[TestFunction]:
    tests, file_text = _split(source, _AT_THE_TOP, ("test", "Test"))
    found = []
    for name, text in tests.items():
        methods, class_text = _split(text, _IN_A_CLASS, ("test",)) if name.startswith("Test") else ({}, "")
        found += [
            TestFunction(file, f"{name}::{method}", body, class_text, file_text)
            for method, body in methods.items()
        ] or [TestFunction(file, name, text, "", file_text)]
    return found


def functions_of(phase: Phase, root: Path, targets: Targets) -> Iterator[TestFunction]:
    """Those that the phase may run, as far as their text shows."""
    expression = phase.marker or _usual_markers(root, root / phase.folder)
    for file in files_of(phase, root, targets):
        found = functions_in(file, (root / file).read_text(errors="replace"))
        yield from (function for function in found if _may_match(expression, function.marks))


def files_of(phase: Phase, root: Path, targets: Targets) -> Iterator[str]:
    """Those that pytest imports for the phase, from the root of the project."""
    folder = root / phase.folder
    ignored = [folder / path for path in targets.ignores]
    for target in targets.targets:
        path = folder / target.partition("::")[0]
        for file in (
            [path] if path.is_file() else sorted({*path.rglob("test_*.py"), *path.rglob("*_test.py")})
        ):
            if file.is_file() and not any(map(file.is_relative_to, ignored)):
                yield str(file.relative_to(root))


def _split(text: str, definition: re.Pattern[str], prefixes: tuple[str, ...]) -> tuple[dict[str, str], str]:
    """The definitions whose names start so, and all the rest."""
    matches = list(definition.finditer(text))
    starts = [*(match.start() for match in matches), len(text)]
    tests, rest = {}, [text[: starts[0]]]
    for match, end in zip(matches, starts[1:], strict=True):
        if match[1].startswith(prefixes):
            tests[match[1]] = text[match.start() : end].rstrip()
        else:
            rest.append(text[match.start() : end])
    return tests, "".join(rest).rstrip()


def _usual_markers(root: Path, folder: Path) -> str:
    files = (base / "pytest.ini" for base in folders_up_to(root, folder))
    settings = next((file.read_text(errors="replace") for file in files if file.is_file()), "")
    return next(iter(_USUAL_MARKERS.findall(settings)), "")


def _may_match(expression: str, marks: set[str]) -> bool:
    """pytest has the last word, so in doubt it may."""
    words = re.findall(r"(not )?(\w+)", re.sub(r"\b(and|or)\b", "", expression))
    wanted, unwanted = (
        {word for no, word in words if bool(no) == is_negated} for is_negated in (False, True)
    )
    if "(" in expression or (unwanted and " or " in expression):
        return True
    return not marks & unwanted and (not wanted or bool(marks & wanted))
