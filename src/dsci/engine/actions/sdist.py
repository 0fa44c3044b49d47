"""The step that builds DeepSpeed's sdist."""

import tarfile
from dataclasses import dataclass
from pathlib import Path

from dsci.engine.actions.command_failure import command_failure
from dsci.engine.core.shell import NETWORK_TIMEOUT, Command
from dsci.engine.core.step import Description
from dsci.engine.prepare.prepared import Check
from dsci.engine.prepare.sources.suitability import version_of
from dsci.host.files import empty_folder, remove
from dsci.model.errors import Failure
from dsci.model.job import DEEPSPEED, BuildSdist

_ESSENTIAL_FILES = ("PKG-INFO", "setup.py", "deepspeed/__init__.py")


@dataclass(frozen=True)
class MakeSdist(Check):
    action: BuildSdist

    @property
    def name(self) -> str:
        return f"build {self.action.name}"

    def perform(self) -> None:
        name, log, root = self.action.name, self.shell.log, self.plan.workspace.scratch_tree
        if present := [
            package for package in self.action.without if self.prepared.virtualenv.version(package)
        ]:
            raise Failure(f"{name} must be built without {', '.join(present)}, which the virtualenv has.")
        # setup.py writes into the tree, which later actions still need as it is.
        remove(root)
        self.prepared.trees[DEEPSPEED].copy_to(root)
        empty_folder(self._output)
        # Not live: setuptools names every file twice.
        finished = self.shell.attempt(self._command(), timeout=NETWORK_TIMEOUT, live=False)
        if not finished.ok:
            raise command_failure(name, self._command(), finished, root)
        (sdist,) = self._output.glob("*.tar.gz")
        with tarfile.open(sdist) as archive:
            files = {member.name.partition("/")[2] for member in archive if not member.isdir()}
        if missing := [file for file in _ESSENTIAL_FILES if file not in files]:
            raise Failure(f"{sdist.name} lacks {', '.join(missing)}.")
        if self.action.is_release and sdist.name != (due := f"{DEEPSPEED}-{version_of(root)}.tar.gz"):
            raise Failure(f"The sdist is {sdist.name}, and by version.txt the release is {due}.")
        log.findings.sdist = str(sdist.relative_to(log.folder))
        log.say(f"{sdist.name} has {len(files):,} files.")

    def describe(self) -> Description:
        yield f"Copies {DEEPSPEED} to {self.plan.workspace.scratch_tree}."
        yield self._command()

    @property
    def _output(self) -> Path:
        return self.shell.log.folder / self.action.name

    def _command(self) -> Command:
        workspace = self.plan.workspace
        # An isolated build would fetch an unpinned setuptools.
        build = ("-m", "build", "--sdist", "--no-isolation", "--outdir")
        return Command(
            [workspace.python, *build, self._output], workspace.scratch_tree, dict(self.action.variables)
        )
