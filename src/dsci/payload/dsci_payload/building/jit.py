"""Has DeepSpeed and torch write the build.ninja of JIT ops, and stops before anything is compiled."""

from __future__ import annotations

import os
import sys
from typing import Any

from dsci_payload.exchange import serve
from dsci_payload.patches import patch


class _Planned(BaseException):
    """Carries the op's folder out of torch's loader."""


def plan(request: dict[str, Any]) -> dict[str, Any]:
    # The tests import the tree, and an op's sources are found from where DeepSpeed was imported.
    sys.path.insert(0, os.getcwd())

    def stop(folder: str, *_: Any, **__: Any) -> None:
        raise _Planned(folder)

    builders = _builders()
    from deepspeed.git_version_info import installed_ops

    patch("torch.utils.cpp_extension:_run_ninja_build", stop)
    folders, left_out, refused = {}, {}, {}
    for name in request["ops"]:
        if name not in builders:
            left_out[name] = f"this DeepSpeed has no such op for {os.environ['DS_ACCELERATOR']}."
        elif not installed_ops.get(name):
            try:
                builders[name].jit_load(verbose=False)
            except _Planned as planned:
                folders[name] = planned.args[0]
            except Exception as error:
                refused[name] = f"{type(error).__name__}: {error}"
    return {"folders": folders, "left_out": left_out, "refused": refused}


def _builders() -> dict[str, Any]:
    import deepspeed  # noqa: F401
    from deepspeed.ops.op_builder.all_ops import ALL_OPS

    return dict(ALL_OPS)


if __name__ == "__main__":
    serve(plan)
