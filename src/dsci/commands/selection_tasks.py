"""The tasks that pass a run's map on: to this machine, or to everyone."""

import base64
import os
from pathlib import Path
from typing import TYPE_CHECKING

from invoke.context import Context
from invoke.tasks import task

from dsci.commands.errors import plain_errors, refuse_dry
from dsci.model.errors import Failure

if TYPE_CHECKING:
    from dsci.engine.actions.selection.use_map import UseMap

_RUN_HELP = "A run's id or folder, or a folder of shards from CI. Default: the latest run."


@task(help={"run": _RUN_HELP})
def use_map(context: Context, run: str = "") -> None:
    """Take over the map that a run with --record-use made, for --changed. Shards' maps are merged."""
    from dsci.engine.actions.selection.stored import store
    from dsci.store.home import Home

    refuse_dry(context)
    with plain_errors():
        if not (use := _map_of(run)):
            raise Failure(f"There is no map in {run or 'the latest run'}.", "Run the job with --record-use.")
        print(f"{_describe(store(Home.locate(), use))}.")


@task(
    auto_shortflags=False, help={"run": _RUN_HELP, "remote": "A remote's name or address. Default: origin."}
)
def publish_map(context: Context, run: str = "", remote: str = "origin") -> None:
    """Push a run's map to a repository, from which `dsci check` fetches it. The nightly calls this."""
    from dsci.engine.actions.selection.published import PublishedMaps, url_of
    from dsci.engine.core.log import Log
    from dsci.engine.core.shell import open_shell
    from dsci.host.git import Git

    refuse_dry(context)
    with plain_errors():
        if not (use := _map_of(run)):
            print("The run left no map, so none is published.")
            return
        with open_shell(Log(Path.cwd())) as shell:
            url = url_of(Git(Path.cwd()), remote)
            published = PublishedMaps(shell.with_variables(_token_for_git()), url, use.origin.identity.job)
            print(f"{_describe(use)}, and is published as {published.publish(use)}.")


def _map_of(run: str) -> "UseMap | None":
    from dsci.engine.actions.selection.stored import IN_RUN_FOLDER
    from dsci.engine.actions.selection.use_map import merge, read_map
    from dsci.report.locate import find_run, runs_under
    from dsci.store.home import Home

    folder = find_run(Home.locate(), run)
    files = [one / IN_RUN_FOLDER for one in (runs_under(folder) if folder else [])]
    maps = [read_map(file) for file in files if file.exists()]
    if len({(use.origin, use.format) for use in maps}) > 1:
        raise Failure(
            f"The maps in {folder} are of different commits, jobs, pins or releases, and cannot merge.",
            "Name one run, or a folder with only the shards of one.",
        )
    return merge(maps) if maps else None


def _describe(use: "UseMap") -> str:
    return f"The map of {use.origin.identity.job} at {use.origin.commit[:12]} has {len(use.tests):,} tests"


def _token_for_git() -> dict[str, str]:
    """git sends it only to GitHub, and no command line shows it."""
    if not (token := os.environ.get("GITHUB_TOKEN")):
        return {}
    server = os.environ.get("GITHUB_SERVER_URL", "https://github.com")
    login = base64.b64encode(f"x-access-token:{token}".encode()).decode()
    place = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    return {
        "GIT_CONFIG_COUNT": str(place + 1),
        f"GIT_CONFIG_KEY_{place}": f"http.{server}/.extraheader",
        f"GIT_CONFIG_VALUE_{place}": f"Authorization: Basic {login}",
    }
