"""`invoke clean` and `invoke stop`."""

import re
from collections import Counter
from typing import TYPE_CHECKING

from invoke.context import Context
from invoke.tasks import task

from dsci.commands.errors import plain_errors
from dsci.model.errors import Failure

if TYPE_CHECKING:
    from dsci.maintenance.prune import Entry, Verdict
    from dsci.store.residents import Resident

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_BYTES = {"b": 1} | {
    letter + ending: 1024**power for power, letter in enumerate("kmgt", 1) for ending in ("", "b", "ib")
}


@task(
    help={
        "older_than": "Delete what no job has used for this long: 12h, 30d, 4w.",
        "max_size": "Delete the least recently used until this much is left: 500M, 20G.",
        "dry_run": "Say what would be deleted, and delete nothing.",
    }
)
def clean(context: Context, older_than: str = "", max_size: str = "", dry_run: bool = False) -> None:
    """Show what DSCI_HOME holds, or prune it by age or size. What a running job uses stays."""
    from dsci.maintenance.prune import bytes_by_kind, find_entries, prune
    from dsci.store.home import Home
    from dsci.store.residents import residents

    # invoke takes its own --dry here too.
    dry_run = dry_run or context.config.run.dry
    with plain_errors():
        seconds = _amount(older_than, _SECONDS, "--older-than takes an age such as 12h, 30d or 4w.")
        limit = _amount(max_size, _BYTES, "--max-size takes a size such as 500M or 20G.")
        home = Home.locate()
        entries = find_entries(home)
        sizes = bytes_by_kind(entries)
        if seconds is None and limit is None:
            print(f"{home.root}\n{_size_table(entries, sizes)}")
            for resident in residents(home):
                print(
                    f"{_name(resident)} holds {_size(resident.memory_bytes)} of memory. `dsci stop` ends it."
                )
            print("Nothing was deleted. To prune, add --older-than 30d or --max-size 20G.")
            return
        verdicts = []
        for verdict in prune(home, entries, older_than=seconds, max_bytes=limit, dry_run=dry_run):
            print(_describe(verdict, str(verdict.entry.path.relative_to(home.root)), dry_run), flush=True)
            verdicts.append(verdict)
        freed = sum(verdict.freed for verdict in verdicts)
        left = sizes.total() - freed
        print(f"{'Would free' if dry_run else 'Freed'} {_size(freed)}, leaving {_size(left)} in {home.root}.")
        if failed := sum(verdict.outcome == "failed" for verdict in verdicts):
            raise Failure(f"{failed} of the entries could not be deleted.")
        if limit is not None and left > limit:
            print(f"That is more than {_size(limit)}, because the rest is in use.")


@task
def stop(context: Context) -> None:
    """End the preloader that `dsci test` leaves running. It also ends after 15 idle minutes."""
    from dsci.store.home import Home
    from dsci.store.residents import residents

    running = list(residents(Home.locate()))
    for resident in running:
        if not context.config.run.dry:
            resident.stop()
        print(f"{_name(resident)} {'would end' if context.config.run.dry else 'has ended'}.")
    if not running:
        print("No preloader is running.")


def _name(resident: "Resident") -> str:
    return f"The preloader of {resident.workspace.name} (process {resident.process.pid})"


def _amount(text: str, units: dict[str, int], cure: str) -> int | None:
    """A bare number other than 0 is refused: `--max-size 20`, read as bytes, would delete everything."""
    if not text:
        return None
    found = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?([a-z]+)", text.strip().lower())
    if found and found[2] in units:
        return int(float(found[1]) * units[found[2]])
    if text.strip() == "0":
        return 0
    raise Failure(f"Cannot read {text!r}.", cure)


def _size_table(entries: "list[Entry]", sizes: Counter[str]) -> str:
    counts = Counter(entry.kind for entry in entries)
    rows = [(kind, size, counts[kind]) for kind, size in sizes.most_common()]
    lines = [
        f"  {kind:16}{_size(size):>10}{count:>9,}"
        for kind, size, count in (*rows, ("total", sizes.total(), len(entries)))
    ]
    return "\n".join([f"  {'':16}{'size':>10}{'entries':>9}", *lines])


def _describe(verdict: "Verdict", name: str, dry_run: bool) -> str:
    if verdict.outcome == "in use":
        return f"Kept {name}: it is in use."
    if verdict.outcome == "failed":
        return f"Could not delete {name}: {verdict.error}"
    return f"{'Would delete' if dry_run else 'Deleted'} {name} ({_size(verdict.freed)})."


def _size(size: int) -> str:
    for power, unit in ((4, "TiB"), (3, "GiB"), (2, "MiB"), (1, "KiB")):
        if size >= 1024**power:
            return f"{size / 1024**power:.1f} {unit}"
    return f"{size} B"
