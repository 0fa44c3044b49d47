"""Running tasks side by side, longest first, within the cores and memory that there are."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass


@dataclass(eq=False)
class Task:
    # Gets its number of threads, and an event that is set when it should give up.
    work: Callable[[int, threading.Event], None]
    seconds: float = 1.0
    # For each thread.
    memory_mib: int = 200
    most_threads: int = 1
    after: "Task | None" = None


def run_pool(tasks: Sequence[Task], cores: int, memory_mib: int) -> None:
    """The first task to raise ends the others, and its exception is raised here."""
    awaited = {task.after for task in tasks}
    waiting = sorted(tasks, key=lambda task: (task not in awaited, -task.seconds))
    running: dict[Future[None], tuple[Task, int]] = {}
    done: set[Task | None] = {None}
    stop = threading.Event()
    with ThreadPoolExecutor(cores) as executor:
        try:
            while waiting or running:
                for task in [task for task in waiting if task.after in done]:
                    free_cores = cores - sum(threads for _, threads in running.values())
                    free_memory = memory_mib - sum(other.memory_mib * n for other, n in running.values())
                    threads = min(
                        _fair_threads(task, waiting, cores), free_cores, free_memory // task.memory_mib
                    )
                    # A task too big for the machine still gets its try, alone.
                    if threads > 0 or not running:
                        waiting.remove(task)
                        threads = max(threads, 1)
                        running[executor.submit(task.work, threads, stop)] = (task, threads)
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    future.result()
                    done.add(running.pop(future)[0])
        finally:
            stop.set()


def _fair_threads(task: Task, waiting: Sequence[Task], cores: int) -> int:
    """Threads cost memory, so only a task that would otherwise finish last gets more than one."""
    share = task.seconds / sum(other.seconds for other in waiting)
    return max(1, min(task.most_threads, round(share * cores + 0.25)))
