"""Loads the installed ops and compares them with torch."""

from __future__ import annotations

import faulthandler
import importlib.util
import sys
import traceback
from typing import Any

from dsci_payload.exchange import serve


def verify(request: dict[str, Any]) -> dict[str, Any]:
    faulthandler.enable()
    return {name: _check(name, op, request["gpus"]) for name, op in request["ops"].items()}


def _check(name: str, op: dict[str, Any], gpus: list[str]) -> dict[str, str]:
    from deepspeed.git_version_info import installed_ops

    has_torch = importlib.util.find_spec("torch")
    checks = importlib.import_module("dsci_payload.building.numerics").CHECKS if has_torch else {}
    result = {"library": "", "numeric": "", "problem": ""}
    # Should it crash the process, the log's last line names it.
    print(f"Checking {name}", flush=True)
    try:
        if not installed_ops.get(name):
            raise RuntimeError("the installed DeepSpeed does not list it as installed")
        module = _load(name, op["module"])
        if not str(module.__file__).startswith(sys.prefix):
            raise RuntimeError(f"it was loaded from {module.__file__}, outside the job's virtualenv")
        result["library"] = module.__file__
        if name in checks:
            result["numeric"] = _why_it_cannot_run(op["architectures"], gpus) or checks[name](module)
    except Exception as error:
        traceback.print_exc()
        stage = "it is wrong" if result["library"] else "it does not load"
        result["problem"] = f"{stage}: {' '.join(str(error).split())}"
    return result


def _load(name: str, module: str) -> Any:
    from deepspeed.ops.op_builder.all_ops import ALL_OPS

    # The way that DeepSpeed's own code gets it, with the checks and the other ops that this involves.
    ALL_OPS[name].load(verbose=False)
    return importlib.import_module(module)


def _why_it_cannot_run(architectures: list[str], gpus: list[str]) -> str:
    if not architectures:
        return ""
    if not gpus:
        return "not run: needs a GPU"
    major, minor = gpus[0].split(".")
    # Machine code runs on later GPUs of its own major version.
    built = [item.rstrip("a").split(".") for item in architectures]
    runs = any(built_major == major and built_minor <= minor for built_major, built_minor in built)
    return "" if runs else f"not run: not built for this GPU ({gpus[0]})"


if __name__ == "__main__":
    serve(verify)
