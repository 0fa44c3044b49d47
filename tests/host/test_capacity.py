import pytest
from support.repositories import write

from dsci.host.capacity import usable_cores, usable_memory_mib


@pytest.mark.parametrize(
    "files",
    [
        {"membership": "0::/pod/job", "pod/memory.max": str(64 << 20), "pod/job/cpu.max": "50000 100000"},
        {
            "membership": "4:memory:/job\n2:cpu,cpuacct:/",
            "memory/job/memory.limit_in_bytes": str(96 << 20),
            "memory/job/memory.stat": f"total_rss {32 << 20}\ntotal_cache 5",
            "cpu/cpu.cfs_quota_us": "100000",
            "cpu/cpu.cfs_period_us": "100000",
        },
    ],
)
def test_a_containers_limits_count(tmp_path, files):
    write(tmp_path, files)
    places = (tmp_path, tmp_path / "membership")
    assert (usable_cores(*places), usable_memory_mib(*places)) == (1, 64)
