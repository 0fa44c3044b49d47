"""`invoke use-map`."""

from pathlib import Path

from invoke.context import Context
from invoke.tasks import task

from dsci.commands.errors import plain_errors, refuse_dry
from dsci.model.errors import Failure


@task(help={"run": "A run's id or folder, or a folder of shards from CI. Default: the latest run."})
def use_map(context: Context, run: str = "") -> None:
    """Take over the map that a run with --record-use made, for --changed. Shards' maps are merged."""
    from dsci.engine.actions.selection.stored import IN_RUN_FOLDER, store
    from dsci.engine.actions.selection.use_map import merge, read_map
    from dsci.report.locate import find_run, runs_under
    from dsci.store.home import Home

    refuse_dry(context)
    with plain_errors():
        home = Home.locate()
        folder = find_run(home, run)
        files: list[Path] = [one / IN_RUN_FOLDER for one in (runs_under(folder) if folder else [])]
        maps = [read_map(file) for file in files if file.exists()]
        if not maps:
            raise Failure(f"There is no map in {folder or home.runs}.", "Run the job with --record-use.")
        if len({(use.origin, use.format) for use in maps}) > 1:
            raise Failure(
                f"The maps in {folder} are of different commits, jobs, pins or releases, and cannot merge.",
                "Name one run, or a folder with only the shards of one.",
            )
        use = store(home, merge(maps))
    print(f"The map of {use.origin.identity.job} at {use.origin.commit[:12]} has {len(use.tests):,} tests.")
