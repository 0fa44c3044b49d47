"""Single files, from the cache, the wheelhouse or the network."""

import shutil
from collections.abc import Callable
from pathlib import Path

from dsci.engine.core.run import Run
from dsci.host.files import file_sha256
from dsci.model.errors import Failure
from dsci.store.entries import making

OFFLINE_CURE = "Fill a folder with `invoke wheelhouse` on a connected machine, and pass it as --wheelhouse."


class NotOffline(Failure):
    """Only the network has it, and the run may not use the network."""

    def __init__(self, what: str) -> None:
        super().__init__(f"{what} is in neither the cache nor the wheelhouse.", OFFLINE_CURE)


def in_wheelhouse(run: Run, name: str) -> Path | None:
    folder = run.plan.options.wheelhouse
    return folder / name if folder and (folder / name).is_file() else None


def obtain_file(run: Run, name: str, sha256: str, locate: Callable[[], str]) -> Path:
    """The file with this hash. `locate` gives its address, and is only asked if it must be downloaded."""
    target = run.use(run.plan.home.downloads / name)
    with making(target):
        if target.exists() and file_sha256(target) == sha256:
            return target
        if carried := in_wheelhouse(run, name):
            if file_sha256(carried) != sha256:
                raise Failure(f"{carried} does not have the pinned SHA-256 {sha256}.", OFFLINE_CURE)
            shutil.copyfile(carried, target)
        elif run.plan.options.offline:
            raise NotOffline(name)
        else:
            from dsci.host.downloads import Downloader

            run.say(f"Downloading {name}")
            run.with_retries(lambda: Downloader(run.variables).fetch(locate(), target, sha256))
    return target
