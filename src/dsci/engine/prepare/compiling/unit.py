"""One compilation, in a form that is the same in every workspace and on every machine."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

_SOURCE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".cu")
_DEPENDENCY_SWITCHES = ("-c", "-MD", "-MMD", "--generate-dependencies-with-compile")
_DEBUG = re.compile(r"-g[0-3]?|-ggdb\d?|-lineinfo|--generate-line-info")
_PATH_FLAG = re.compile(r"(-I|-isystem|)(/.*)")
_EXTENSION_NAME = "TORCH_EXTENSION_NAME"
# The name is missing if a macro gives it.
_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include\w*[ \t]*(?:[<"]([^>"\n]+))?', re.MULTILINE)


@dataclass(frozen=True)
class Unit:
    """Paths below DSCI_HOME are relative to `folder`, where the compiler runs."""

    folder: Path
    cuda: bool
    flags: tuple[str, ...]
    source: str
    output: str
    # Where the caller wants the list of headers, if it does.
    dependency_file: str = ""

    @property
    def include_folders(self) -> list[str]:
        pairs = zip(("", *self.flags), self.flags, strict=False)
        return [
            flag.removeprefix("-I")
            for previous, flag in pairs
            if (flag.startswith("-I") and flag != "-I") or previous in ("-I", "-isystem")
        ]

    @property
    def architecture_count(self) -> int:
        return max(1, len(set(re.findall(r"arch=compute_(\w+)", " ".join(self.flags)))))

    def files_read(self) -> list[str]:
        """The source and headers that the compiler read, relative to `folder`, with spaces escaped."""
        listed = (self.folder / f"{self.output}.d").read_text().partition(":")[2].replace("\\\n", " ")
        return re.findall(r"(?:\\ |\S)+", listed)


def parse_unit(
    arguments: Sequence[str], cuda: bool, folder: Path, home: str, debug_info: bool
) -> Unit | None:
    """A compiler's arguments, with absolute paths, as a Unit. None unless they compile just one file."""

    def relative(argument: str) -> str:
        match = _PATH_FLAG.fullmatch(argument)
        inside = match and os.path.normpath(match[2]).startswith(f"{home}/")
        return f"{match[1]}{os.path.relpath(match[2], folder)}" if match and inside else argument

    flags, sources, named = [], [], {}
    remaining = iter(arguments)
    for argument in remaining:
        if argument in ("-o", "-MF", "--dependency-output"):
            named["-o" if argument == "-o" else "-MF"] = next(remaining, "")
        elif argument == "--threads":
            next(remaining, "")
        elif argument.endswith(_SOURCE_SUFFIXES) and not argument.startswith("-"):
            sources.append(relative(argument))
        elif not (
            argument in _DEPENDENCY_SWITCHES
            # The pool decides on threads, and they do not change the object.
            or argument.startswith("--threads=")
            or (_DEBUG.fullmatch(argument) and not debug_info)
        ):
            flags.append(relative(argument))
    if "-c" not in arguments or len(sources) != 1 or "-o" not in named:
        return None
    if debug_info and "-g" not in flags:
        flags.append("-g")
    unit = Unit(folder, cuda, tuple(flags), sources[0], relative(named["-o"]), named.get("-MF", ""))
    if _may_use_extension_name(folder, unit.source, unit.include_folders, unit.flags):
        return unit
    # Without its op's name, a file that several ops compile gives one object.
    return replace(unit, flags=tuple(flag for flag in flags if not flag.startswith(f"-D{_EXTENSION_NAME}=")))


def _may_use_extension_name(root: Path, source: str, folders: Sequence[str], flags: Sequence[str]) -> bool:
    """Whether a source can see the macro that names its extension. torch's own headers never use it.

    Reads every project file that the source could include, under any condition. In doubt, it may.
    """
    others = [flag for flag in flags if not flag.startswith(f"-D{_EXTENSION_NAME}=")]
    if len(others) == len(flags) or any(
        _EXTENSION_NAME in flag or flag.startswith("-include") for flag in others
    ):
        return True
    own_folders = [root / folder for folder in folders if not folder.startswith(("/", ".."))]
    pending, seen = [root / source], set()
    while pending:
        file = pending.pop().resolve()
        if file in seen:
            continue
        seen.add(file)
        if not file.is_file():
            return True
        text = file.read_bytes()
        names = _INCLUDE.findall(text)
        if _EXTENSION_NAME.encode() in text or not all(names):
            return True
        places = (folder / os.fsdecode(name) for name in names for folder in (file.parent, *own_folders))
        pending += filter(os.path.isfile, places)
    return False
