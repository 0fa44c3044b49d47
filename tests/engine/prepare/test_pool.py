import random
import runpy
import threading
import time

import pytest
from support.repositories import write

from dsci.accelerators.probes import parse_gpus
from dsci.catalog import find_job
from dsci.engine.core.plan import make_plan, workers_for
from dsci.engine.prepare.compiling.pool import Task, run_pool
from dsci.host.capacity import usable_cores, usable_memory_mib
from dsci.host.package_data import PAYLOAD
from dsci.model.options import Options


@pytest.mark.parametrize(("cores", "memory"), [(64, 8000), (2, 100_000), (8, 3000)])
def test_the_pool_stays_within_cores_and_memory(cores, memory):
    rng = random.Random(cores)
    running, seen, lock = {}, [], threading.Lock()

    def make(after):
        def work(threads, _stop):
            with lock:
                assert after is None or (after not in running and after in [task for task, _, _ in seen])
                running[task] = threads
                seen.append((task, sum(running.values()), sum(t.memory_mib * n for t, n in running.items())))
            time.sleep(0.002)
            with lock:
                del running[task]

        task = Task(work, rng.uniform(1, 400), rng.randint(300, 2900), rng.choice([1, 6]), after)
        return task

    header = make(None)
    run_pool([*(make(rng.choice([None, header])) for _ in range(80)), header], cores, memory)
    assert len(seen) == 81 and all(threads <= cores and used <= memory for _, threads, used in seen)


def test_the_longest_starts_first_and_one_too_big_still_runs():
    order = []
    run_pool([Task(lambda *_, s=s: order.append(s), s, 9000) for s in (2, 9, 5)], 4, 1000)
    assert order == [9, 5, 2]


def test_a_failure_stops_the_others():
    stopped = []
    tasks = [Task(lambda _, stop: stopped.append(stop.wait(60)), 9), Task(lambda *_: 1 / 0, 5), Task(None, 1)]
    with pytest.raises(ZeroDivisionError):
        run_pool(tasks, 2, 1000)
    assert stopped == [True]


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


def test_fewer_visible_gpus_mean_fewer_workers(tmp_path):
    table = "\n".join(f"{index}, GPU-{index}a, L40S, 8.9, 46068, 550.1" for index in range(8))
    plan = make_plan(find_job("aws_torch_latest_full"), Options(), tmp_path)
    counts = [len(parse_gpus(table, visible)[0]) for visible in (None, "1,GPU-3", "0,-1,2", "")]
    assert counts == [8, 2, 1, 0]
    assert [workers_for(plan, plan.phases[0], count, 64) for count in counts[:3]] == [8, 4, 2]


def test_eight_shards_of_a_long_tailed_suite_are_even_disjoint_and_complete():
    split = runpy.run_path(str(PAYLOAD / "dsci_split.py"))["split"]
    rng = random.Random(4)
    for _ in range(10):
        durations = [(f"test_{index}", min(600, rng.lognormvariate(0, 2))) for index in range(3000)]
        shares = split(dict(durations), 8)
        assert shares == split(dict(rng.sample(durations, len(durations))), 8)
        assert sorted(name for share in shares for name in share) == sorted(dict(durations))
        loads = [sum(map(dict(durations).get, share)) for share in shares]
        assert max(loads) <= 1.1 * sum(loads) / 8
