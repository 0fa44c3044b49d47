"""Splitting work into even shares, the same way on every machine."""

from __future__ import annotations

import heapq
from typing import Mapping, TypeVar

T = TypeVar("T")


def split(weights: Mapping[str, float], count: int) -> list[list[str]]:
    """Longest first, each to the share that has least so far."""
    shares: list[list[str]] = [[] for _ in range(count)]
    loads = [(0.0, index) for index in range(count)]
    for name in sorted(weights, key=lambda name: (-weights[name], name)):
        load, index = heapq.heappop(loads)
        shares[index].append(name)
        heapq.heappush(loads, (load + max(weights[name], 0.001), index))
    return shares


def dealt(tests: list[tuple[T, float]], workers: int) -> list[T]:
    """xdist gives each worker an equal stretch of the list. No early test should wait behind a slow one."""
    sizes = [(len(tests) + worker) // workers for worker in range(workers)]
    stretches: list[list[T]] = [[] for _ in sizes]
    busy = [0.0] * workers
    for test, seconds in tests:
        worker = min(
            (one for one in range(workers) if len(stretches[one]) < sizes[one]), key=busy.__getitem__
        )
        stretches[worker].append(test)
        busy[worker] += seconds
    return [test for stretch in stretches for test in stretch]
