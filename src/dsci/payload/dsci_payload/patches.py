"""Every name of another project that deepspeed-ci replaces, and every private one that it reads.

Such a name can vanish in any release. `patch` and `find` then say so, and the table says what follows.
Every process of a recorded phase imports this module, so it imports nothing else until it is asked to.
"""

from __future__ import annotations

import importlib
import os
import sys
from typing import Any

# Names the file in which a process of the job tells deepspeed-ci about each missing name.
REPORT_VARIABLE = "DSCI_MISSING_NAMES"

# A verdict or a binary depends on the name, so the job stops without it.
STOP = "stop"
# The name gives only speed, isolation or a better explanation, so the run gets a note.
NOTE = "note"

# "module:name": (what follows if it is missing, what deepspeed-ci does with it)
PATCHES = {
    # Building
    "setuptools.command.build_ext:build_ext.build_extension": (STOP, "see which extensions setup.py builds"),
    "distutils.ccompiler:CCompiler.call": (STOP, "see setuptools' compile and link commands"),
    "distutils.ccompiler:CCompiler.spawn": (STOP, "see setuptools' compile and link commands"),
    "torch.utils.cpp_extension:_write_ninja_file_and_compile_objects": (STOP, "see torch's compile commands"),
    "builtins:__import__": (STOP, "see which modules setup.py and DeepSpeed import"),
    "os:_Environ.__getitem__": (STOP, "see which variables setup.py reads"),
    "setuptools:Distribution.run_commands": (NOTE, "skip setup.py after an edit of a packaged file"),
    "op_builder.builder:CUDAOpBuilder.filter_ccs": (NOTE, "excuse the architectures that an op leaves out"),
    "torch.utils.cpp_extension:_run_ninja_build": (NOTE, "compile the JIT ops side by side"),
    "torch.utils.cpp_extension:_jit_compile": (NOTE, "free the lock of a JIT build that was killed"),
    # pytest and DeepSpeed's test harness
    "_pytest.nodes:Node._nodeid": (STOP, "report a test whose name is not UTF-8"),
    "_pytest.mark:deselect_by_keyword": (NOTE, "skip the phases that -k leaves empty"),
    "_pytest.mark.expression:Expression": (NOTE, "skip the phases whose marker no test has"),
    "pytest_timeout:timeout_timer": (NOTE, "end the ranks of a test that pytest-timeout ends"),
    "pytest_forked:forked_run_report": (NOTE, "run a test unforked if its fork cannot use CUDA"),
    "_pytest.runner:runtestprotocol": (NOTE, "run a test unforked if its fork cannot use CUDA"),
    "_pytest._io:TerminalWriter.write": (NOTE, "show your own files in pytest's output"),
    "bdb:Bdb.canonic": (NOTE, "show your own files in the debugger"),
    "pdb:set_trace": (NOTE, "show the debugger of a worker or a rank"),
    "unit.common:DistributedTest.is_dist_test": (NOTE, "end a test early once one of its ranks has failed"),
    "unit.common:get_master_port.__defaults__": (NOTE, "keep the tests' ports apart from another run's"),
    # The processes that a test starts
    "multiprocessing.process:BaseProcess.start": (NOTE, "show the errors and stacks of ranks"),
    "multiprocessing.process:BaseProcess._target": (NOTE, "show the errors and stacks of ranks"),
    "multiprocessing.process:BaseProcess._config": (NOTE, "clean up the semaphores of killed tests"),
    "multiprocessing.pool:worker": (NOTE, "show the error of each rank in a pool"),
    "multiprocessing.pool:ExceptionWithTraceback": (NOTE, "show the error of each rank in a pool"),
    "os:putenv": (NOTE, "tell which process is which rank"),
    # Preloading
    "multiprocessing.spawn:_main": (NOTE, "preload modules for the ranks"),
    "multiprocessing.forkserver:connect_to_new_process": (NOTE, "share a forkserver among forked tests"),
    "multiprocessing.resource_tracker:_resource_tracker._pid": (NOTE, "let pytest exit before stray ranks"),
    "multiprocessing.util:spawnv_passfds": (NOTE, "fork the ranks from the preloader"),
    "_pytest.assertion.rewrite:AssertionRewritingHook._warn_already_imported": (
        NOTE,
        "spare you a warning about preloaded plugins",
    ),
    "cpuinfo:get_cpu_info": (NOTE, "ask about the processor once for all ranks"),
    # Recording use
    "importlib.machinery:SourceFileLoader.get_code": (STOP, "record which code a test runs"),
    "importlib.machinery:SourceFileLoader.exec_module": (STOP, "record which modules a test imports"),
    "multiprocessing.spawn:get_preparation_data": (STOP, "record what the ranks of a test run"),
    "_pytest.assertion.rewrite:AssertionRewritingHook.exec_module": (STOP, "record which test code runs"),
    "_pytest.assertion.rewrite:rewrite_asserts": (STOP, "record which test code runs"),
    "_pytest.python:Function._fixtureinfo": (STOP, "see whether a test's fixtures have changed"),
    "_pytest.python:Function._request": (STOP, "record which fixtures a test asks for"),
    "psutil:Process.memory_info": (NOTE, "compare the state of DeepSpeed's CPU accelerator"),
    "inspect:getsourcelines": (STOP, "record which source a test reads"),
}


class MissingName(Exception):
    """A name that the job cannot do without is gone."""


def patch(name: str, replacement: Any, on: object = None) -> Any:
    """Replace what a row of the table names, and give the original. Gives None if there is none.

    With `on`, the attribute is replaced on that one instance of the row's class.
    """
    holder, attribute = _locate(name, on)
    if holder is None:
        return None
    original = getattr(holder, attribute)
    setattr(holder, attribute, replacement)
    return original


def find(name: str, on: object = None) -> Any:
    """What a row of the table names, or None if it is missing. `on` is an instance of the row's class."""
    holder, attribute = _locate(name, on)
    return None if holder is None else getattr(holder, attribute)


def report_missing(name: str) -> None:
    """Stop or leave a note, as the table says. Call it for a name that exists but has another shape."""
    consequence, message = PATCHES[name][0], missing_message(name)
    # deepspeed-ci hears of it even if the exception is swallowed, as it is in a .pth file.
    if report := os.environ.get(REPORT_VARIABLE):
        with open(report, "ab", buffering=0) as file:
            file.write(f"{consequence} {message}\n".encode())
    elif consequence == NOTE:
        print(message, file=sys.stderr)
    if consequence == STOP:
        raise MissingName(message)


def missing_message(name: str) -> str:
    return f"deepspeed-ci cannot {PATCHES[name][1]}: {name.replace(':', '.')} is missing or has changed."


def _locate(name: str, holder: object) -> tuple[object, str]:
    """The object that has the name's last part, or else None, and that part."""
    assert name in PATCHES, f"{name} needs a row in the table of patches"
    module, _, path = name.partition(":")
    *way, attribute = path.split(".")
    if holder is None:
        holder = _imported(module)
        for part in way:
            holder = getattr(holder, part, None)
    if holder is not None and hasattr(holder, attribute):
        return holder, attribute
    report_missing(name)
    return None, attribute


def _imported(module: str) -> object:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        # If something that the module needs is missing, that error says more.
        if f"{module}.".startswith(f"{error.name}."):
            return None
        raise
