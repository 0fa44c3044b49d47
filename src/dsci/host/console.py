"""Live output: a progress bar in a terminal, plain grouped lines anywhere else."""

import os
import secrets
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from dsci.host.actions import in_actions


def show(line: str) -> None:
    # A reader that went away, such as `head`, is no reason to lose the run.
    with suppress(BrokenPipeError):
        print(line, flush=True)


@contextmanager
def group(title: str) -> Iterator[None]:
    if not in_actions():
        show(f"\n\033[1m==> {title}\033[0m" if sys.stdout.isatty() else f"\n==> {title}")
        yield
        return
    # What a test prints must not be taken for a workflow command.
    token = secrets.token_hex(16)
    show(f"::group::{title}\n::stop-commands::{token}")
    try:
        yield
    finally:
        show(f"::{token}::\n::endgroup::")


@contextmanager
def progress(title: str, total: int) -> Iterator[Callable[[], None]]:
    """Yields the function that counts one more as done."""
    if not sys.stdout.isatty() or os.environ.get("CI"):
        yield lambda: None
        return
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, transient=True, refresh_per_second=2) as bar:
        task = bar.add_task(title, total=total)
        yield lambda: bar.advance(task)
