"""A release of DeepSpeed, from its sdist."""

from pathlib import Path

from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import Shell
from dsci.engine.prepare.sources.files import in_wheelhouse, obtain_file
from dsci.host.files import file_sha256, unpack
from dsci.model.errors import Failure
from dsci.model.job import DEEPSPEED
from dsci.store.entries import ensure_entry


def obtain_sdist(plan: Plan, shell: Shell, version: str) -> Path:
    name = f"{DEEPSPEED}-{version}.tar.gz"
    sha256 = plan.pins.release_hashes.get(version, "")
    if not sha256 and plan.options.offline:
        shell.log.note(f"DeepSpeed {version} has no pinned hash, so the wheelhouse's file is not checked.")
    elif not sha256:
        sha256 = offered_sdist(shell, version)[1]
        check = "so it is checked against the index's" if sha256 else "and the index gives none"
        shell.log.note(f"DeepSpeed {version} has no pinned hash, {check}.")
    return obtain_file(plan, shell, name, sha256, lambda: offered_sdist(shell, version)[0])


def unpacked_release(plan: Plan, shell: Shell, version: str) -> Path:
    name = f"{DEEPSPEED}-{version}"
    key = plan.pins.release_hashes.get(version, "")
    if not key and plan.options.offline and (carried := in_wheelhouse(plan, f"{name}.tar.gz")):
        # Nothing checks this file, so it must not pass for the index's in a later run.
        key = file_sha256(carried)
    entry = shell.hold(plan.home.sources / f"{name}-{key[:12] or 'sdist'}")
    ensure_entry(entry, lambda folder: unpack(obtain_sdist(plan, shell, version), folder))
    return entry / name


def offered_sdist(shell: Shell, version: str) -> tuple[str, str]:
    """Its address on the user's index, and its hash if the index gives one."""
    from dsci.host.downloads import Downloader

    downloader, name = Downloader(shell.variables), f"{DEEPSPEED}-{version}.tar.gz"
    for file in shell.with_retries(lambda: downloader.files_of(DEEPSPEED, lambda one: one.filename == name)):
        return file.url, file.digests.get("sha256", "")
    raise Failure(f"The package index has no {name}.", "Check the version, and whether your mirror has it.")
