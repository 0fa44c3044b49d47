"""The maps in `DSCI_HOME/maps/<job>/`: the newest recorded one of each identity, and a few fetched ones."""

from contextlib import suppress
from pathlib import Path

from dsci.engine.actions.selection.use_map import NoChoice, UseMap, merge, read_map, without_source, write_map
from dsci.host.files import digest
from dsci.model.record import Identity
from dsci.store.home import Home, locked

IN_RUN_FOLDER = "use.json.gz"
_FETCHED_MAPS_KEPT = 3


def map_file(home: Home, identity: Identity) -> Path:
    return home.maps / identity.job / f"{digest(without_source(identity))}.json.gz"


def stored_map(home: Home, identity: Identity) -> UseMap:
    file = map_file(home, identity)
    if file.exists():
        return read_map(file)
    if any(file.parent.glob("*.json.gz")):
        raise NoChoice(
            f"The maps of {identity.job} were recorded with another stack, Python, --ranks or pins."
        )
    raise NoChoice(f"There is no map of {identity.job} yet. A run with --record-use makes one.")


def stored_maps(home: Home, job: str) -> list[Path]:
    """Newest first."""
    return sorted((home.maps / job).glob("*.json.gz"), key=lambda file: -file.stat().st_mtime)


def store(home: Home, use: UseMap, spare_larger: bool = False) -> UseMap:
    """Add to the stored map if it has the same origin, as another shard's has. Otherwise replace it.

    With `spare_larger`, a few tests do not replace a whole suite. Gives the map that is stored in the end.
    """
    file = map_file(home, use.origin.identity)
    with locked(file.parent, "write"):
        with suppress(NoChoice):
            if (earlier := read_map(file)).origin == use.origin and earlier.format == use.format:
                use = merge([earlier, use])
            elif spare_larger and len(earlier.tests) > 2 * len(use.tests):
                return earlier
        write_map(file, use)
    return use


def fetched_file(home: Home, job: str, name: str) -> Path:
    return home.maps / job / f"published-{name}.json.gz"


def keep_fetched(file: Path, use: UseMap) -> None:
    with locked(file.parent, "write"):
        write_map(file, use)
        newest_first = sorted(file.parent.glob("published-*.json.gz"), key=lambda one: -one.stat().st_mtime)
        for older in newest_first[_FETCHED_MAPS_KEPT:]:
            older.unlink()
