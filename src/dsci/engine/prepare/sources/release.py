"""A release of DeepSpeed, from its sdist."""

from pathlib import Path

from dsci.engine.core.run import Run
from dsci.engine.prepare.sources.files import NotOffline, obtain_file
from dsci.host.files import unpack
from dsci.model.errors import Failure
from dsci.model.job import DEEPSPEED
from dsci.project.pins import release_hashes
from dsci.store.entries import ensure_entry


def obtain_sdist(run: Run, version: str) -> Path:
    name = f"{DEEPSPEED}-{version}.tar.gz"
    sha256 = release_hashes().get(version)
    if not sha256:
        if run.plan.options.offline:
            raise NotOffline(f"The hash of DeepSpeed {version}")
        sha256 = _offered(run, name)[1]
        run.note(f"DeepSpeed {version} has no pinned hash, so it is checked against the index's.")
    return obtain_file(run, name, sha256, lambda: _offered(run, name)[0])


def unpacked_release(run: Run, version: str) -> Path:
    name = f"{DEEPSPEED}-{version}"
    entry = run.use(run.plan.home.sources / f"{name}-{release_hashes().get(version, 'sdist')[:12]}")
    ensure_entry(entry, lambda folder: unpack(obtain_sdist(run, version), folder))
    return entry / name


def _offered(run: Run, name: str) -> tuple[str, str]:
    """The address and the hash of a file on the user's index."""
    from dsci.host.downloads import Downloader

    for file in run.with_retries(lambda: Downloader(run.variables).files_of(DEEPSPEED)):
        if file.filename == name:
            return file.url, file.digests.get("sha256", "")
    raise Failure(f"The package index has no {name}.", "Check the version given to --source.")
