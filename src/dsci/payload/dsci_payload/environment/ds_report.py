"""Runs ds_report, then selects the first device and says what torch sees. One process imports torch once."""

from __future__ import annotations

import gc
import runpy
import sys


def describe_device(accelerator: str, plugin: str) -> None:
    import torch

    facts = {"torch": torch.__version__, "torch's CUDA": torch.version.cuda}
    if plugin:
        __import__(plugin)
    if accelerator != "cpu":
        backend = getattr(torch, accelerator)
        if not backend.is_available():
            raise RuntimeError(f"the machine has a device, but torch {torch.__version__} cannot use it")
        backend.set_device(f"{accelerator}:0")
        facts.update(device=backend.get_device_name(0), count=backend.device_count(), available=True)
    if accelerator == "cuda":
        facts.update(BF16=torch.cuda.is_bf16_supported(), NCCL=torch.cuda.nccl.version())
    for name, value in facts.items():
        print(f"{name}: {value}")


if __name__ == "__main__":
    # Imports leave little garbage, and looking for it takes a fifth of their time.
    gc.disable()
    # The accelerator and torch's plugin for it follow only if the job has a torch.
    _, script, *device = sys.argv
    sys.argv = [script]
    try:
        runpy.run_path(script, run_name="__main__")
    except SystemExit as ending:
        if ending.code:
            raise
    if device:
        describe_device(*device)
    gc.freeze()
