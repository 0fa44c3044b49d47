"""A project's private copy in the workspace."""

from dataclasses import dataclass
from pathlib import Path

from dsci.engine.core.log import Log
from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import Shell
from dsci.engine.prepare.sources.working_tree import Hidden, WorkingTree
from dsci.host.files import digest
from dsci.model.record import Revision
from dsci.store.mirror import mirror, walk

NATIVE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hpp", ".inl", ".tr", ".inc")
_NAMED_PATHS = 3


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
        names = _files_of_checkout(shell.log, WorkingTree(source, shell.variables), state, revision)
    else:
        names = list(walk(source, "", skip=state))
    tree = Tree(root, revision.commit, mirror(source, names, root))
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
    revision.uncommitted_changes = (
        bool(untracked) or checkout.has_changed_tracked_files() or any(item.is_edited for item in hidden)
    )
    revision.hidden_paths = len(hidden)
    if hidden:
        log.findings.partial = True
        _explain_hidden(log, hidden)
    return [*tracked, *untracked]


def _explain_hidden(log: Log, hidden: list[Hidden]) -> None:
    for reason in dict.fromkeys(item.reason for item in hidden):
        # Tests first: they are what a green run would seem to vouch for.
        paths = sorted(
            (item.path for item in hidden if item.reason == reason), key=lambda path: "test" not in path
        )
        # A name that is not UTF-8 could not be stored in the record.
        named = ", ".join(paths[:_NAMED_PATHS]).encode(errors="replace").decode()
        more = f" and {len(paths) - _NAMED_PATHS:,} more" if len(paths) > _NAMED_PATHS else ""
        log.note(f"The run is partial, as the checkout hides files. {reason.capitalize()}: {named}{more}.")
