"""Imported once by the forkserver of the tests, so that each rank it forks starts with these loaded."""

from __future__ import annotations

import gc
import importlib
import os
import signal
import sys
from multiprocessing import forkserver
from pathlib import Path
from typing import Any

from dsci_payload.patches import patch
from dsci_payload.testing.for_ranks import cuda_has_started, prepared_for_jit_ops, seed_afresh

_NVML_CHECK = "PYTORCH_NVML_BASED_CUDA_CHECK"
# The exit status of a server whose imports have started CUDA.
_GAVE_UP = 75


def _become_preloaded_server() -> None:
    """Imports cannot be undone, so a child tries them. If they start CUDA, this process serves without."""
    if not (child := os.fork()):
        _import_modules()
        return
    # A server leaves Ctrl-C to the tests, and hands its earlier handler on to each rank.
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    _, status = os.waitpid(child, 0)
    if not (os.WIFEXITED(status) and os.WEXITSTATUS(status) == _GAVE_UP):
        os._exit(int(status != 0))
    signal.signal(signal.SIGINT, handler)


def _import_modules() -> None:
    given = dict(os.environ)
    # Where the tests' own process finds DeepSpeed. A forkserver does not inherit sys.path.
    sys.path.insert(0, os.environ["DSCI_PRELOAD_PATH"])
    # Otherwise torch.cuda.is_available() starts the driver.
    os.environ[_NVML_CHECK] = "1"
    with prepared_for_jit_ops():
        for name in ("torch", "deepspeed", "pytest"):
            importlib.import_module(name)
    del os.environ[_NVML_CHECK]
    if _NVML_CHECK in given:
        os.environ[_NVML_CHECK] = given[_NVML_CHECK]
    if cuda_has_started():
        # No child could use CUDA now, so each rank must do its own imports.
        Path(os.environ["DSCI_PRELOAD_REFUSAL"]).touch()
        os._exit(_GAVE_UP)
    # Otherwise each rank's first collection copies all these pages.
    gc.freeze()


def _start_rank(*arguments: Any) -> Any:
    seed_afresh()
    if _SHARED:
        *_, output, errors, test_name = forkserver.get_inherited_fds() or []
        os.dup2(output, 1)
        os.dup2(errors, 2)
        os.environ["PYTEST_CURRENT_TEST"] = os.fsdecode(os.pread(test_name, 1 << 20, 0))
        for descriptor in (output, errors, test_name):
            os.close(descriptor)
    return _stock_start(*arguments)


_SHARED = bool(os.environ.pop("DSCI_PRELOAD_SHARED", ""))
_stock_start = patch("multiprocessing.spawn:_main", _start_rank)
_become_preloaded_server()
