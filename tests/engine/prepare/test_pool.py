import random
import threading
import time

import pytest

from dsci.engine.prepare.compiling.pool import Task, run_pool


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
