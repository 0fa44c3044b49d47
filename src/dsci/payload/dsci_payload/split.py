"""Splitting work into even shares, the same way on every machine."""

from __future__ import annotations

import heapq
from typing import Mapping


def split(weights: Mapping[str, float], count: int) -> list[list[str]]:
    """Longest first, each to the share that has least so far."""
    shares: list[list[str]] = [[] for _ in range(count)]
    loads = [(0.0, index) for index in range(count)]
    for name in sorted(weights, key=lambda name: (-weights[name], name)):
        load, index = heapq.heappop(loads)
        shares[index].append(name)
        heapq.heappush(loads, (load + max(weights[name], 0.001), index))
    return shares
