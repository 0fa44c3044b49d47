"""The compiler that torch's JIT builder is given: the pool's way through ccache, for one file."""

import json
import os
import resource
import subprocess
import sys
import time
from dataclasses import asdict, replace
from pathlib import Path

from dsci.engine.prepare.compiling.cache import Compilers
from dsci.engine.prepare.compiling.shadows import is_in_project
from dsci.engine.prepare.compiling.unit import Unit, parse_unit

_PACKAGE = "deepspeed"
# torch only accepts a compiler with such a name.
CXX_WRAPPER = "dsci-g++"
NVCC_WRAPPER = "dsci-nvcc"
SETTINGS = "DSCI_COMPILERS"
TREE = "DSCI_TREE"
# The virtualenv's site-packages.
INSTALLED = "DSCI_INSTALLED"
# While tests run: the file of their events.
EVENTS = "DSCI_EVENTS"


def jit_unit(compilers: Compilers, arguments: list[str], cuda: bool, cwd: Path, tree: Path) -> Unit | None:
    """ninja runs in the op's folder, whose name changes with every edit; the unit runs in the tree."""
    unit = parse_unit(_rejoined(arguments, compilers.home), cuda, tree, compilers.home, compilers.debug_info)
    if not unit or not cwd.is_relative_to(compilers.home) or not (tree / unit.source).is_file():
        return None
    return replace(unit, output=os.path.relpath(cwd / unit.output, tree))


def _rejoined(arguments: list[str], home: str) -> list[str]:
    """torch leaves some paths unquoted, so the shell has split them at the spaces in DSCI_HOME."""
    return "\0".join(arguments).replace(home.replace(" ", "\0"), home).split("\0") if arguments else []


def main() -> int:
    compilers = Compilers(**json.loads(os.environ[SETTINGS]))
    cuda, arguments = sys.argv[1] == "nvcc", sys.argv[2:]
    unit = jit_unit(compilers, arguments, cuda, Path.cwd(), Path(os.environ[TREE]))
    if unit is None:
        compiler = compilers.nvcc if cuda else compilers.cxx
        os.execv(compiler, [compiler, *_rejoined(arguments, compilers.home)])
    threads = [argument for argument in arguments if argument.startswith("--threads=")]
    if twin := _compiled_from_the_tree(compilers, arguments, unit, threads):
        unit, status = twin, 0
    else:
        status = _compile(compilers, unit, threads)
    if status == 0 and unit.dependency_file:
        _hand_over_dependencies(unit, arguments[arguments.index("-o") + 1])
    return status


def _compiled_from_the_tree(
    compilers: Compilers, arguments: list[str], unit: Unit, threads: list[str]
) -> Unit | None:
    """A companion imports the installed DeepSpeed, whose sources give the same objects as the tree's.

    That holds only if the wheel has every header that the compiler read.
    """
    installed = Path(os.environ[INSTALLED])
    if not (compilers.ccache and (unit.folder / unit.source).resolve().is_relative_to(installed / _PACKAGE)):
        return None
    moved = [
        argument.replace(f"{installed}/{_PACKAGE}/", f"{unit.folder}/{_PACKAGE}/")
        for argument in _rejoined(arguments, compilers.home)
    ]
    twin = jit_unit(compilers, moved, unit.cuda, Path.cwd(), unit.folder)
    if not twin or _compile(compilers, twin, threads):
        return None
    is_packaged = all((installed / name).is_file() for name in twin.files_read() if is_in_project(name))
    return twin if is_packaged else None


def _compile(compilers: Compilers, unit: Unit, threads: list[str]) -> int:
    """Inside a test, say so if the cache lacks the object. The test would otherwise seem to hang."""
    command, events = compilers.command(unit), os.environ.get(EVENTS)
    variables = {**os.environ, **compilers.variables(unit, threads)}
    if not events:
        return subprocess.call(command, cwd=unit.folder, env=variables)
    began, op = time.monotonic(), Path.cwd().name
    lookup = {**variables, **compilers.variables(unit, lookup_only=True)}
    status, outcome, cause = 0, "cached", None
    if not compilers.ccache or subprocess.call(
        command, cwd=unit.folder, env=lookup, stderr=subprocess.DEVNULL
    ):
        _report(events, event="compiling", file=unit.source, id=op)
        done = subprocess.run(command, cwd=unit.folder, env=variables, stderr=subprocess.PIPE, check=False)
        sys.stderr.buffer.write(done.stderr)
        status, outcome = done.returncode, "failed" if done.returncode else "compiled"
        cause = _first_error(unit, done) if status else None
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    compilation = {
        "extension": op,
        "source": unit.source,
        "outcome": outcome,
        "seconds": round(time.monotonic() - began, 3),
        "cpu_seconds": round(used.ru_utime + used.ru_stime, 2),
        "peak_mib": used.ru_maxrss // 1024,
    }
    _report(events, event="compiled", compilation=compilation, cause=cause)
    return status


def _first_error(unit: Unit, done: "subprocess.CompletedProcess[bytes]") -> dict[str, object]:
    # Imported late, as this program starts for each file of each op.
    from dsci.engine.prepare.compiling.diagnostics import ErrorFinder
    from dsci.host.supervisor import ProcessResult

    errors, lines = ErrorFinder(), done.stderr.decode(errors="replace").splitlines()
    for line in lines:
        errors.take(line)
    return asdict(errors.failure(unit.source, ProcessResult(done.returncode), lines).cause)


def _report(events: str, **facts: object) -> None:
    with open(events, "ab", buffering=0) as file:
        file.write(json.dumps(facts).encode() + b"\n")


def _hand_over_dependencies(unit: Unit, target: str) -> None:
    """The list names files relative to the tree, and ninja reads it from the op's folder."""
    way_back = os.path.relpath(unit.folder)
    files = [os.path.join(way_back, name) for name in unit.files_read()]
    Path(unit.dependency_file).write_text(f"{target}: {' '.join(files)}\n")


if __name__ == "__main__":
    sys.exit(main())
