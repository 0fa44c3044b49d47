"""A project's private copy in the workspace."""

from dataclasses import dataclass
from pathlib import Path

from dsci.engine.core.run import Run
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
        """Of every file, or of those whose names start like this."""
        wanted = prefixes or ("",)
        return digest({name: value for name, value in self.checksums.items() if name.startswith(wanted)})

    def native_digest(self) -> str:
        """Of all that goes into an op."""
        native = {name: value for name, value in self.checksums.items() if name.endswith(NATIVE_SUFFIXES)}
        return digest(native, self.digest("op_builder/", "csrc/"))


def copy_into_workspace(run: Run, project: str, source: Path, revision: Revision) -> Tree:
    root = run.plan.workspace.tree(project)
    # DSCI_HOME may be above the source, the source itself, or any folder in it.
    state = [folder for folder in run.plan.home.own_folders if source in folder.parents]
    if (source / ".git").exists():
        names = _files_of_checkout(run, WorkingTree(source, run.variables), state, revision)
    else:
        names = list(walk(source, "", skip=state))
    tree = Tree(root, revision.commit, mirror(source, names, root))
    if revision.commit:
        # Just enough of a repository for `git rev-parse`, from which setup.py makes the version.
        for folder in ("objects", "refs"):
            (root / ".git" / folder).mkdir(parents=True)
        (root / ".git" / "HEAD").write_text(f"{revision.commit}\n")
    run.record.revisions[project] = revision
    run.say(f"{project}: {len(names)} files from {revision.origin} {revision.commit}")
    return tree


def _files_of_checkout(run: Run, checkout: WorkingTree, state: list[Path], revision: Revision) -> list[str]:
    tracked, untracked = checkout.tracked_files(state), checkout.untracked_files(state)
    hidden = list(checkout.hidden())
    revision.commit = checkout.commit()
    revision.uncommitted_changes = (
        bool(untracked) or checkout.has_changed_tracked_files() or any(item.is_edited for item in hidden)
    )
    revision.hidden_paths = len(hidden)
    if hidden:
        run.record.partial = True
        _explain_hidden(run, hidden)
    return [*tracked, *untracked]


def _explain_hidden(run: Run, hidden: list[Hidden]) -> None:
    for reason in dict.fromkeys(item.reason for item in hidden):
        # Tests first: they are what a green run would seem to vouch for.
        paths = sorted(
            (item.path for item in hidden if item.reason == reason), key=lambda path: "test" not in path
        )
        # A name that is not UTF-8 could not be stored in the record.
        named = ", ".join(paths[:_NAMED_PATHS]).encode(errors="replace").decode()
        more = f" and {len(paths) - _NAMED_PATHS:,} more" if len(paths) > _NAMED_PATHS else ""
        run.note(f"The run is partial, as the checkout hides files. {reason.capitalize()}: {named}{more}.")
