"""The places where DeepSpeed and its multi-rank tests assume a GPU."""

from pathlib import Path

from dsci.engine.testing.events import ChildError


def assumed_gpu(error: ChildError, root: Path) -> str:
    return ""
