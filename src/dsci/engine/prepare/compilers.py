"""The compilers that CXX and CC name, however people write them."""

import os
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path

# What compilers print is read by its English words, and goes into the cache's keys.
IN_ENGLISH = {"LC_ALL": "C"}
# The build brings its own cache, and decides itself what runs where.
_LAUNCHERS = ("ccache", "sccache", "buildcache", "distcc", "icecc", "env")
_C_NAMES = (("clang++", "clang"), ("g++", "gcc"), ("c++", "cc"))


def cxx_name(variables: Mapping[str, str]) -> str:
    return compiler_name(variables.get("CXX", "")) or "c++"


def compiler_name(typed: str) -> str:
    """`ccache g++ -pthread` means g++. Flags are ignored here as they are in CXXFLAGS."""
    if os.path.isfile(typed):
        return typed
    try:
        words = shlex.split(typed)
    except ValueError:
        words = typed.split()
    programs = (word for word in words if Path(word).name not in _LAUNCHERS and "=" not in word)
    return os.path.expanduser(next(programs, ""))


def find_compiler(name: str, variables: Mapping[str, str]) -> str | None:
    """Looks past folders such as /usr/lib/ccache, whose "compilers" are links to a launcher."""
    for folder in variables.get("PATH", os.defpath).split(os.pathsep):
        for candidate in (name, os.path.basename(name)):
            if not (found := shutil.which(candidate, path=folder)):
                break
            if os.path.basename(os.path.realpath(found)) not in _LAUNCHERS:
                return os.path.abspath(found)
    return None


def host_compiler(variables: Mapping[str, str]) -> str | None:
    """What nvcc compiles host code with: CC, or else the C compiler that belongs to the C++ compiler."""
    if named := compiler_name(variables.get("CC", "")):
        return find_compiler(named, variables)
    if not (cxx := find_compiler(cxx_name(variables), variables)):
        return None
    # c++ may be a link to a compiler of another family or version than cc beside it.
    files = (Path(os.path.realpath(cxx)), Path(cxx))
    siblings = (
        file.with_name(file.name.replace(plus, plain))
        for file in files
        for plus, plain in _C_NAMES
        if plus in file.name
    )
    return next((str(sibling) for sibling in siblings if os.access(sibling, os.X_OK)), cxx)


def compiler_variables(variables: Mapping[str, str], with_nvcc: bool) -> dict[str, str]:
    """CXX and CC as plain paths. torch gives CC to nvcc, which would otherwise take the first gcc on PATH."""
    plain = {}
    if "CXX" in variables:
        plain["CXX"] = find_compiler(cxx_name(variables), variables) or "c++"
    host, usual = host_compiler(variables), shutil.which("gcc", path=variables.get("PATH"))
    is_usual = host and usual and os.path.samefile(host, usual)
    if host and ("CC" in variables or (with_nvcc and not is_usual)):
        plain["CC"] = host
    return plain
