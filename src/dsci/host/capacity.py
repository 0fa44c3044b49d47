"""The cores, memory and open files that this process may really use, container limits included."""

import math
import os
import resource
from collections.abc import Iterator
from pathlib import Path

import psutil

CGROUPS = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")


def usable_cores(root: Path = CGROUPS, membership: Path = MEMBERSHIP) -> int:
    limits = [len(os.sched_getaffinity(0))]
    for folder in _groups("cpu", root, membership):
        quota = _words(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if quota and quota[0].isdigit():
            limits.append(math.ceil(int(quota[0]) / int(quota[1])))
    return min(limits)


def usable_memory_mib(root: Path = CGROUPS, membership: Path = MEMBERSHIP) -> int:
    limits = [psutil.virtual_memory().available]
    for folder in _groups("memory", root, membership):
        limit = _words(folder, "memory.max", "memory.limit_in_bytes")
        if limit and limit[0].isdigit():
            words = _words(folder, "memory.stat")
            statistics = dict(zip(words[::2], words[1::2], strict=True))
            # Page cache counts against the limit too, but gives way.
            limits.append(int(limit[0]) - int(statistics.get("anon") or statistics.get("total_rss") or 0))
    return min(limits) >> 20


def most_open_files() -> int:
    return resource.getrlimit(resource.RLIMIT_NOFILE)[1]


def allow_open_files(count: int) -> None:
    """Raise this process's own limit to `count`, as far as the hard limit allows. Its children inherit it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(count, hard)), hard))


def _groups(controller: str, root: Path, membership: Path) -> Iterator[Path]:
    """This process's control group and those above it, in version 1 or 2."""
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            top = root / controller if controllers else root
            own = Path(path.lstrip("/"))
            yield from (top / part for part in (own, *own.parents))


def _words(folder: Path, *names: str) -> list[str]:
    return [
        word for name in names if (folder / name).exists() for word in (folder / name).read_text().split()
    ]
