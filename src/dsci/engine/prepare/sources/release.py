"""A release of DeepSpeed, from its sdist."""

from pathlib import Path

from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import Shell
from dsci.engine.prepare.sources.files import NeedsNetwork, obtain_file
from dsci.host.files import unpack
from dsci.model.errors import Failure
from dsci.model.job import DEEPSPEED
from dsci.store.entries import ensure_entry


def obtain_sdist(plan: Plan, shell: Shell, version: str) -> Path:
    name = f"{DEEPSPEED}-{version}.tar.gz"
    sha256 = plan.pins.release_hashes.get(version)
    if not sha256:
        if plan.options.offline:
            raise NeedsNetwork(f"The hash of DeepSpeed {version}")
        sha256 = _offered(shell, name)[1]
        shell.log.note(f"DeepSpeed {version} has no pinned hash, so it is checked against the index's.")
    return obtain_file(plan, shell, name, sha256, lambda: _offered(shell, name)[0])


def unpacked_release(plan: Plan, shell: Shell, version: str) -> Path:
    name = f"{DEEPSPEED}-{version}"
    entry = shell.hold(plan.home.sources / f"{name}-{plan.pins.release_hashes.get(version, 'sdist')[:12]}")
    ensure_entry(entry, lambda folder: unpack(obtain_sdist(plan, shell, version), folder))
    return entry / name


def _offered(shell: Shell, name: str) -> tuple[str, str]:
    """The address and the hash of a file on the user's index."""
    from dsci.host.downloads import Downloader

    for file in shell.with_retries(lambda: Downloader(shell.variables).files_of(DEEPSPEED)):
        if file.filename == name:
            return file.url, file.digests.get("sha256", "")
    raise Failure(f"The package index has no {name}.", "Check the version given to --source.")
