"""What a process must do, and must not have done, if ranks are to be forked from it."""

from __future__ import annotations

import copy
import ctypes
import importlib.util
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Iterator

from dsci_payload.patches import find, patch


@contextmanager
def prepared_for_jit_ops() -> Iterator[None]:
    """Goes around the imports. Each rank would otherwise spend seconds on this, whenever it loads an op."""
    ask = importlib.util.find_spec("cpuinfo") and find("cpuinfo:get_cpu_info")
    with ThreadPoolExecutor(1) as thread:
        # Each answer takes a new Python and a second.
        answer = thread.submit(ask) if ask else None
        if answer:
            patch("cpuinfo:get_cpu_info", lambda: copy.deepcopy(answer.result()))
        yield
        if "torch" in sys.modules:
            with suppress(ImportError):
                importlib.import_module("torch.utils.hipify.hipify_python")


def cuda_has_started() -> bool:
    """Then no fork can use it."""
    if (cuda := getattr(sys.modules.get("torch"), "cuda", None)) and cuda.is_initialized():
        return True
    # Another library may have started the driver, which answers this only after cuInit.
    loaded = "/libcuda.so" in Path("/proc/self/maps").read_text()
    return loaded and ctypes.CDLL("libcuda.so.1").cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 0


def seed_afresh() -> None:
    """A fresh import seeds these at random. Ranks with equal weights would hide a broken broadcast."""
    if generator := getattr(sys.modules.get("torch"), "default_generator", None):
        generator.seed()
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
