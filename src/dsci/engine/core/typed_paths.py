"""The paths among pytest's arguments. They are typed in one folder, and pytest runs in the job's copy."""

import difflib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from dsci.model.coverage_request import coverage_request
from dsci.model.errors import UsageError
from dsci.model.job import DEEPSPEED, Phase
from dsci.model.pytest_arguments import FROM_FILE, TEST, Argument, PytestArguments

# These name tests, of which pytest must get the copy. The pattern finds where the path in a value ends.
_OF_TESTS = {TEST: "::", "--ignore": "::", "--deselect": "::", "--ignore-glob": r"(^|/)[^/]*[*?[]"}
# These name a file or folder that pytest reads, which may be anywhere.
_SETTINGS = ("-c", "--rootdir", "--confcutdir")
# These name a file that pytest or a plugin is to write.
_WRITTEN = (
    "--junitxml",
    "--log-file",
    "--basetemp",
    "--debug",
    "--html",
    "--report-log",
    "--json-report-file",
)


def anchored(
    words: Sequence[str], phases: Sequence[Phase], checkout: Path | None, typed_in: Path
) -> tuple[str, ...]:
    """The same arguments, for a pytest in the tests' folder of the copy."""
    folders = [checkout / phase.folder for phase in filter(_is_in_checkout, phases)] if checkout else []
    result: list[str] = []
    for item in _with_tests_set_apart(PytestArguments.parse(_with_files_read(words, [typed_in, *folders]))):
        value = item.value or ""
        if item.name in _OF_TESTS:
            value = _from_tests_folder(value, _OF_TESTS[item.name], folders, typed_in)
        elif item.name in _SETTINGS and value and (typed_in / os.path.expanduser(value)).exists():
            path = (typed_in / os.path.expanduser(value)).resolve()
            is_copied = checkout and folders and path.is_relative_to(checkout)
            value = os.path.relpath(path, folders[0]) if is_copied else str(path)
        elif item.name in _WRITTEN and value:
            value = str(typed_in / os.path.expanduser(value))
            if item.name == "--basetemp":
                _check_may_be_emptied(Path(value), [typed_in, *filter(None, [checkout])])
        if value == (item.value or ""):
            result += item.words
        else:
            result += [value] if item.name == TEST else [item.name, value]
    return tuple(result)


def check_tests_exist(tests: Sequence[str], phases: Sequence[Phase], checkout: Path, typed_in: Path) -> None:
    """A companion's tests are not there to be looked at yet."""
    for test in tests if phases and all(map(_is_in_checkout, phases)) else ():
        _check_exists(test, [checkout / phase.folder for phase in phases], checkout, typed_in)


def files_to_write(arguments: PytestArguments, typed_in: Path) -> list[Path]:
    """The files and folders that these anchored arguments ask for."""
    reports = [report.target for report in coverage_request(arguments).reports if report.target]
    named = [value for name in _WRITTEN for value in arguments.values(name)]
    return [typed_in / name for name in (*named, *reports)]


def _is_in_checkout(phase: Phase) -> bool:
    return phase.project == DEEPSPEED and not phase.added_tests


def _check_may_be_emptied(folder: Path, kept: list[Path]) -> None:
    """pytest guards only the folder that it runs in, which is the copy."""
    if inside := next((path for path in kept if path.resolve().is_relative_to(folder.resolve())), None):
        raise UsageError(f"pytest empties the folder of --basetemp, which would delete {inside}.")


def _with_files_read(words: Sequence[str], folders: list[Path], outer: tuple[Path, ...] = ()) -> list[str]:
    """`@FILE` stands for the file's lines. Left to pytest, its tests would be added to a phase's own."""
    result: list[str] = []
    for item in PytestArguments.parse(words).arguments:
        if item.name != FROM_FILE:
            result += item.words
            continue
        name = os.path.expanduser(item.words[0][1:])
        if not (file := next((folder / name for folder in folders if (folder / name).exists()), None)):
            raise UsageError(f"There is no such file of arguments: {name}")
        if file in outer:
            raise UsageError(f"The file of arguments {name} names itself.")
        lines = file.read_text(encoding="utf-8-sig", errors="surrogateescape").splitlines()
        result += _with_files_read([line.strip() for line in lines if line.strip()], folders, (*outer, file))
    return result


def _with_tests_set_apart(typed: PytestArguments) -> Iterator[Argument]:
    """Nobody who types `--cov test_x.py` wants the coverage of that file from the whole suite."""
    for item in typed.arguments:
        word = item.words[-1]
        if item.name == "--cov" and item.words[1:] and re.search(r"(^|/)(tests|unit|test_[^/]*)(/|$)", word):
            yield from (Argument("--cov", "", ("--cov=",)), Argument(TEST, word, (word,)))
        else:
            yield item


def _from_tests_folder(value: str, end_of_path: str, folders: list[Path], typed_in: Path) -> str:
    """A path that is no test where it was typed stays as it is, and so starts at the tests' folder."""
    name = re.split(end_of_path, value)[0]
    whole = typed_in / os.path.expanduser(name)
    if not (name and os.path.exists(whole)):
        return value
    # A link among the tests is a test of its own.
    path = whole.resolve() if whole.is_dir() else whole.parent.resolve() / whole.name
    for folder in folders:
        if path.is_relative_to(folder) or folder.is_relative_to(path):
            found = str(path.relative_to(folder)) if path.is_relative_to(folder) else "."
            return value if Path(found) == Path(name) else found + value[len(name) :]
    return value


def _check_exists(test: str, folders: list[Path], checkout: Path, typed_in: Path) -> None:
    name = test.partition("::")[0]
    bases = [
        base for folder in folders for base in (folder, *folder.parents) if base.is_relative_to(checkout)
    ]
    if any(os.path.exists(base / name) for base in (typed_in, *bases)):
        return
    files = {file.name: file for folder in set(folders) for file in sorted(folder.rglob("*.py"))}
    alike = difflib.get_close_matches(Path(name).name, files, n=1, cutoff=0.8)
    raise UsageError(
        f"There is no such file or folder: {name}",
        "".join(f"Did you mean {os.path.relpath(files[one], typed_in)}?" for one in alike),
    )
