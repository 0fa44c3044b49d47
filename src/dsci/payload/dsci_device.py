"""Selects the first device, and says what torch sees."""

from __future__ import annotations

from typing import Any

from dsci_exchange import serve


def describe(request: dict[str, Any]) -> dict[str, str]:
    import torch

    accelerator = request["accelerator"]
    facts = {"torch": torch.__version__, "torch's CUDA": torch.version.cuda}
    if request["plugin"]:
        __import__(request["plugin"])
    if accelerator != "cpu":
        backend = getattr(torch, accelerator)
        if not backend.is_available():
            raise RuntimeError(f"the machine has a device, but torch {torch.__version__} cannot use it")
        backend.set_device(f"{accelerator}:0")
        facts.update(device=backend.get_device_name(0), count=backend.device_count(), available=True)
    if accelerator == "cuda":
        facts.update(BF16=torch.cuda.is_bf16_supported(), NCCL=torch.cuda.nccl.version())
    return {name: str(value) for name, value in facts.items()}


if __name__ == "__main__":
    serve(describe)
