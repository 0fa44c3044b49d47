"""A project's private copy in the workspace."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from dsci.engine.core.log import Log
from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import Shell
from dsci.engine.prepare.sources.working_tree import HiddenPath, WorkingTree
from dsci.host.files import digest, file_sha256
from dsci.model.record import Revision
from dsci.store.mirror import mirror, walk

NATIVE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hpp", ".inl", ".tr", ".inc")
_NAMED_PATHS = 3
_MOST_EDITS = 200


@dataclass(frozen=True)
class Tree:
    root: Path
    commit: str
    checksums: dict[str, str]

    def digest(self, *prefixes: str) -> str:
        """A digest of all files, or of the files whose names start with one of the prefixes."""
        wanted = prefixes or ("",)
        return digest({name: value for name, value in self.checksums.items() if name.startswith(wanted)})

    def copy_to(self, folder: Path) -> None:
        """Copy the source's own files, without what a build has added."""
        mirror(self.root, self.checksums, folder)

    def native_digest(self) -> str:
        """A digest of all that goes into an op."""
        native = {name: value for name, value in self.checksums.items() if name.endswith(NATIVE_SUFFIXES)}
        return digest(native, self.digest("op_builder/", "csrc/"))


def copy_into_workspace(plan: Plan, shell: Shell, project: str, source: Path, revision: Revision) -> Tree:
    root = plan.workspace.tree(project)
    # DSCI_HOME may be above the source, the source itself, or any folder in it.
    state = [folder for folder in plan.home.own_folders if source in folder.parents]
    if (source / ".git").exists():
        checkout = WorkingTree(source, shell.variables)
        names = _files_of_checkout(shell.log, checkout, state, revision)
        converted = checkout.converted_files()
    else:
        names, converted = list(walk(source, "", skip=state)), {}
    checksums = mirror(source, names, root, root.with_name(f"{project}.json"), converted)
    tree = Tree(root, revision.commit, checksums)
    if revision.commit:
        # Just enough of a repository for `git rev-parse`, from which setup.py makes the version.
        for folder in ("objects", "refs"):
            (root / ".git" / folder).mkdir(parents=True)
        (root / ".git" / "HEAD").write_text(f"{revision.commit}\n")
    shell.log.findings.revisions[project] = revision
    shell.log.say(f"{project}: {len(names)} files from {revision.origin} {revision.commit}")
    return tree


def _files_of_checkout(log: Log, checkout: WorkingTree, state: list[Path], revision: Revision) -> list[str]:
    tracked, untracked = checkout.tracked_files(state), checkout.untracked_files(state)
    hidden = list(checkout.hidden())
    revision.commit = checkout.commit()
    edited = [
        *checkout.changed_tracked_files(),
        *untracked,
        *(item.path for item in hidden if item.is_edited),
    ]
    revision.uncommitted_changes = bool(edited)
    revision.edits = {
        _printable(name): _short_checksum(checkout.root / name) for name in sorted(edited)[:_MOST_EDITS]
    }
    _explain_ignored(log, checkout, [*tracked, *untracked])
    revision.hidden_paths = len(hidden)
    if hidden:
        log.findings.partial = True
        _explain_hidden(log, hidden)
    return [*tracked, *untracked]


def _short_checksum(path: Path) -> str:
    if os.path.isfile(path):
        return file_sha256(path)[:8]
    return "changed" if os.path.lexists(path) else "deleted"


def _printable(name: str) -> str:
    """A name that is not UTF-8 could not be stored in the record."""
    return name.encode(errors="replace").decode()


def _explain_ignored(log: Log, checkout: WorkingTree, copied: list[str]) -> None:
    """DeepSpeed's .gitignore has `*.cuh`, so a new header is easily left out."""
    patterns = [f"{folder}/*{suffix}" for folder in ("csrc", "deepspeed") for suffix in NATIVE_SUFFIXES]
    if not (ignored := checkout.ignored_files(patterns)):
        return
    users = [
        checkout.root / name for name in copied if name.endswith(NATIVE_SUFFIXES) or "op_builder/" in name
    ]
    text = b"\n".join(file.read_bytes() for file in users if os.path.isfile(file))
    for name in [name for name in ignored if os.fsencode(Path(name).name) in text][:_NAMED_PATHS]:
        log.note(
            _printable(
                f"{name} is in your checkout, but git ignores it, so the job lacks it as CI would. "
                f"`git add -f {shlex.quote(name)}` cures that."
            )
        )


def _explain_hidden(log: Log, hidden: list[HiddenPath]) -> None:
    for reason in dict.fromkeys(item.reason for item in hidden):
        # Tests first: they are what a green run would seem to vouch for.
        paths = sorted(
            (item.path for item in hidden if item.reason == reason), key=lambda path: "test" not in path
        )
        named = _printable(", ".join(paths[:_NAMED_PATHS]))
        more = f" and {len(paths) - _NAMED_PATHS:,} more" if len(paths) > _NAMED_PATHS else ""
        log.note(f"The run is partial, as the checkout hides files. {reason.capitalize()}: {named}{more}.")
