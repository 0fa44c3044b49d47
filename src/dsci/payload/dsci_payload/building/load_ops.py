"""For the benchmark: the seconds that DeepSpeed's own way of loading some JIT ops takes."""

from __future__ import annotations

import os
import sys
import time
from typing import Any

from dsci_payload.exchange import serve


def load(request: dict[str, Any]) -> float:
    sys.path.insert(0, os.getcwd())
    from deepspeed.ops.op_builder.all_ops import ALL_OPS

    began = time.monotonic()
    for name in request["ops"]:
        if name in ALL_OPS:
            ALL_OPS[name].load(verbose=False)
    return time.monotonic() - began


if __name__ == "__main__":
    serve(load)
