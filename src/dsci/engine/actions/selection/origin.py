"""The conditions of a run, as a map holds them."""

import hashlib

from dsci.engine.actions.selection.use_map import Origin, without_source
from dsci.engine.actions.selection.versions import CommitFiles
from dsci.engine.core.plan import Plan
from dsci.engine.prepare.sources.tree import Tree
from dsci.host.files import digest, file_sha256
from dsci.host.git import Git
from dsci.model.record import Hardware
from dsci.model.source import Checkout


def origin_of(plan: Plan, tree: Tree) -> Origin:
    edited = (
        _edited(CommitFiles(plan.source.path, tree.commit), tree) if isinstance(plan.source, Checkout) else []
    )
    return Origin(without_source(plan.identity), setup_of(plan), tree.commit, tuple(edited))


def machine_kind(plan: Plan, hardware: Hardware) -> str:
    """What tests skip by."""
    return ", ".join([hardware.cpu, *(device.name for device in plan.runs_on.devices(hardware))])


def setup_of(plan: Plan) -> str:
    job, lock = plan.job, plan.pins.stack_lock(plan.stack)
    return digest(
        file_sha256(lock) if lock.exists() else "",
        [plan.companion_pin(companion) for companion in job.companions],
        job.build,
        job.variables,
        job.default_variables,
        job.all_phases,
        plan.options.variables,
    )


def _edited(commit: CommitFiles, tree: Tree) -> list[str]:
    """Judged by the copy that the tests ran on: the user may have gone on editing."""
    copied = {path: checksum.partition(":") for path, checksum in tree.checksums.items()}
    committed = commit.read(commit.blobs)

    def differs(path: str) -> bool:
        if not (path in copied and path in committed):
            return True
        if copied[path][0] == "link" or copied[path][2] == hashlib.sha256(committed[path]).hexdigest():
            return False
        # A filter, such as that of Git LFS, makes a file differ from its commit without any edit.
        file = tree.root / path
        return (
            not file.is_file()
            or Git(commit.repository).blob_id(path, file.read_bytes()) != commit.blobs[path][1]
        )

    return sorted(filter(differs, copied.keys() | committed.keys()))
