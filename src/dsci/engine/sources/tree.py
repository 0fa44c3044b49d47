"""A project's private copy in the workspace."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from dsci.engine.run import Run
from dsci.host.files import digest
from dsci.host.mirror import is_litter, mirror, walk
from dsci.model.errors import Failure
from dsci.model.record import Revision

NATIVE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hpp", ".inl", ".tr", ".inc")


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
    if (source / ".git").exists():
        names = _files_of_checkout(run, source, revision)
    else:
        names = list(walk(source, "", skip=run.plan.home.root))
    tree = Tree(root, revision.commit, mirror(source, names, root))
    if revision.commit:
        # Just enough of a repository for `git rev-parse`, from which setup.py makes the version.
        for folder in ("objects", "refs"):
            (root / ".git" / folder).mkdir(parents=True)
        (root / ".git" / "HEAD").write_text(f"{revision.commit}\n")
    run.record.revisions[project] = revision
    run.say(f"{project}: {len(names)} files from {revision.origin} {revision.commit}")
    return tree


def _files_of_checkout(run: Run, source: Path, revision: Revision) -> list[str]:
    def git(*arguments: str) -> subprocess.CompletedProcess[bytes]:
        # Names are bytes, which the supervisor's text lines would garble. With optional locks, git would
        # write to the user's index.
        command = ["git", "--no-optional-locks", "-c", f"safe.directory={source}", *arguments]
        return subprocess.run(command, cwd=source, env=run.variables, capture_output=True, check=False)

    def listed(*arguments: str) -> set[str]:
        listing = git("ls-files", "-z", *arguments)
        if listing.returncode:
            raise Failure(f"git cannot read {source}.", detail=listing.stderr.decode(errors="replace"))
        return {os.fsdecode(name).rstrip("/") for name in listing.stdout.split(b"\0") if name}

    untracked = {
        name for name in listed("--others", "--exclude-standard", "--directory") if not is_litter(name)
    }
    private = tuple(f"{name}/" for name in untracked if (source / name / "pyvenv.cfg").exists())
    home = run.plan.home.root
    names = listed("--cached") | {
        name
        for name in listed("--others", "--exclude-standard")
        if not (is_litter(name) or name.startswith(private) or (source / name).is_relative_to(home))
    }
    revision.commit = git("rev-parse", "--verify", "--quiet", "HEAD").stdout.decode().strip()
    revision.uncommitted_changes = bool(git("status", "--porcelain").stdout)
    # A listed name may be a deleted file, or a submodule's folder.
    return [file for name in names for file in walk(source, name, skip=home)]
