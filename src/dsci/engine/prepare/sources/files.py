"""Single files, from the cache, the wheelhouse or the network."""

import shutil
from collections.abc import Callable
from pathlib import Path

from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import Shell
from dsci.host.files import file_sha256
from dsci.model.errors import Failure
from dsci.store.entries import making

OFFLINE_CURE = "Fill a folder with `dsci wheelhouse` on a connected machine, and pass it as --wheelhouse."


class NeedsNetwork(Failure):
    """An offline run needs something that only the network has."""

    def __init__(self, what: str) -> None:
        super().__init__(f"{what} is in neither the cache nor the wheelhouse.", OFFLINE_CURE)


def in_wheelhouse(plan: Plan, name: str) -> Path | None:
    folder = plan.options.wheelhouse
    return folder / name if folder and (folder / name).is_file() else None


def obtain_file(plan: Plan, shell: Shell, name: str, sha256: str, locate: Callable[[], str]) -> Path:
    """The file with this hash, if any is known. `locate` gives its address, if it must be downloaded."""
    target = shell.hold(plan.home.downloads / name)
    with making(target):
        if target.exists() and file_sha256(target) == sha256:
            return target
        if carried := in_wheelhouse(plan, name):
            if sha256 and file_sha256(carried) != sha256:
                raise Failure(f"{carried} does not have the pinned SHA-256 {sha256}.", OFFLINE_CURE)
            shutil.copyfile(carried, target)
        elif plan.options.offline:
            raise NeedsNetwork(name)
        else:
            from dsci.host.downloads import Downloader

            shell.log.say(f"Downloading {name}")
            shell.with_retries(lambda: Downloader(shell.variables).fetch(locate(), target, sha256))
    return target
