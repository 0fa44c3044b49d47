"""The pytest plugin that keeps only the distributed tests with more than one rank.

DeepSpeed's own conftest.py does this for DS_MULTIRANK_ONLY=1, but not in releases before 0.20.
"""

from __future__ import annotations

from typing import Any


def pytest_collection_modifyitems(config: Any, items: list[Any]) -> None:
    config.hook.pytest_deselected(items=[item for item in items if _most_ranks(item) < 2])
    items[:] = [item for item in items if _most_ranks(item) >= 2]


def _most_ranks(item: Any) -> int:
    """As `DistributedTest` decides it: by a mark, else by a parameter, else by the class."""
    test_class = getattr(item, "cls", None)
    if not getattr(test_class, "is_dist_test", False):
        return 1
    mark = item.get_closest_marker("world_size")
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    sizes = mark.args[0] if mark else parameters.get("world_size", getattr(test_class, "world_size", 1))
    return sizes if isinstance(sizes, int) else max(sizes or [1])
