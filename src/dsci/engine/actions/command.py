"""The step that runs a job's command."""

import os
import re
import resource
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from dsci.engine.actions.command_failure import command_failure
from dsci.engine.actions.command_table import tagged_table
from dsci.engine.actions.selection.change import Change
from dsci.engine.actions.selection.effects import is_setting_of_a_tool
from dsci.engine.core.shell import Command
from dsci.engine.core.step import Description
from dsci.engine.prepare.prepared import Check
from dsci.host.actions import in_actions
from dsci.host.files import remove
from dsci.host.git import OWN_AUTHOR, Git
from dsci.model.errors import Failure
from dsci.model.job import RunCommand
from dsci.model.source import Checkout

# The user's own settings could convert line endings, run hooks or ask for a signature.
_PLAIN_GIT = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
_NAMED_FILES = 5
_MOST_ARGUMENTS = 1000
_SHOWN_LINES = 200


@dataclass(frozen=True)
class RunProgram(Check):
    action: RunCommand

    @property
    def name(self) -> str:
        return f"run {self.action.name}"

    def perform(self) -> None:
        action, command = self.action, self._command()
        if self._is_left_out:
            self.shell.log.note(f"{action.name} needs the job's device, so a rehearsal leaves it out.")
            return
        if action.only_with and not (self.plan.workspace.tree(action.project) / action.only_with).exists():
            lacking = f"This tree has no {action.only_with}, so {action.name}"
            if len(self.plan.actions) == 1:
                raise Failure(f"{lacking} has nothing to check.")
            self.shell.log.note(f"{lacking} is left out.")
            return
        if self._has_own_copy:
            remove(self._root)
            self.prepared.trees[action.project].copy_to(self._root)
        if action.needs_git:
            for git_command in self._commit_commands():
                self.shell.execute("Committing the copy", git_command, live=False)
        if not (self._root / action.folder).is_dir():
            raise Failure(f"{action.project} has no folder {action.folder}, in which {action.name} runs.")
        with self._more_open_files():
            finished = self.shell.attempt(command, timeout=action.timeout)
        if not finished.ok:
            if finished.outcome.status == action.unready_status:
                self.shell.log.findings.unstarted.append(self.name)
                # git's reason, as when pre-commit cannot clone its hooks.
                if reason := re.search(r"fatal: (.*)", finished.text):
                    raise Failure(
                        f"{action.name} cannot fetch what it needs: {reason[1]}", detail=finished.text
                    )
            cure = self._keep_changes() if action.needs_git else ""
            raise command_failure(action.name, command, finished, self._root, cure)
        if action.table_tag:
            if not (table := tagged_table(finished.lines, action.table_tag)):
                raise Failure(f"{action.name} printed no table: no line starts with {action.table_tag}.")
            self.shell.log.findings.tables[action.name] = table

    def describe(self) -> Description:
        if self._is_left_out:
            yield "A rehearsal leaves it out."
            return
        if self.action.only_with:
            yield f"Only if the tree has {self.action.only_with}."
        if self.action.open_files:
            yield f"Raises the limit of open files to {self.action.open_files:,}."
        if self._has_own_copy:
            yield f"Copies {self.action.project} to {self._root}."
        if self.action.needs_git:
            yield from self._commit_commands()
        yield self._command()

    @property
    def _is_left_out(self) -> bool:
        return self.action.needs_device and self.plan.is_rehearsal

    @contextmanager
    def _more_open_files(self) -> Iterator[None]:
        """The command inherits this process's limit."""
        wanted, (soft, hard) = self.action.open_files, resource.getrlimit(resource.RLIMIT_NOFILE)
        if wanted > hard:
            self.shell.log.note(f"{self.action.name} wants {wanted:,} open files, and may have {hard:,}.")
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(wanted, hard)), hard))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))

    @property
    def _has_own_copy(self) -> bool:
        """What the command changes then reaches no later action. Only the first copy has DeepSpeed's ops."""
        return self.action.needs_git or not self.action.needs_deepspeed

    @property
    def _root(self) -> Path:
        workspace = self.plan.workspace
        return workspace.scratch_tree if self._has_own_copy else workspace.tree(self.action.project)

    def _command(self) -> Command:
        arguments = [str(word) for word in self.action.arguments]
        if files := self._changed_files():
            self.shell.log.findings.partial = True
            arguments = [*self.action.for_files, *files]
        return Command(arguments, self._root / self.action.folder, dict(self.action.variables))

    def _changed_files(self) -> list[str]:
        """Empty if the command is to look at all files."""
        if not self.action.for_files or self.plan.options.changed is None:
            return []
        change = Change.of_plan(self.plan)
        if change.files[_MOST_ARGUMENTS:] or any(map(is_setting_of_a_tool, change.files)):
            return []
        # With ./ no name can pass for an option.
        return [f"./{path}" for path in change.files if change.now.mode(path)]

    def _git(self, *arguments: str | Path) -> Command:
        return Command(Git(self._root, settings=OWN_AUTHOR).command(*arguments), variables=_PLAIN_GIT)

    def _commit_commands(self) -> list[Command]:
        """Tools such as pre-commit ask git for the files, and pass if it lists none."""
        return [
            self._git("init", "--quiet"),
            # --force: a checkout may track files that its own .gitignore names.
            self._git("add", "--all", "--force"),
            self._git("commit", "--quiet", "--message=The source under test"),
        ]

    def _keep_changes(self) -> str:
        """Save what the command changed as a patch, and say how to apply it."""
        changed = self.shell.attempt(self._git("diff", "--name-only", "HEAD"), live=False).lines
        if not changed:
            return ""
        patch = self.shell.log.folder / f"{self.action.name}.patch"
        self.shell.execute("git diff", self._git("diff", "--binary", f"--output={patch}", "HEAD"), live=False)
        self.shell.log.say("\n".join(patch.read_text(errors="replace").splitlines()[:_SHOWN_LINES]))
        more = f" and {len(changed) - _NAMED_FILES} more" if len(changed) > _NAMED_FILES else ""
        named = f"In its own copy it changed {', '.join(changed[:_NAMED_FILES])}{more}."
        source = self.plan.source
        if in_actions() or not isinstance(source, Checkout):
            return f"{named}\nThe run's folder or artifact has the changes for `git apply`: {patch.name}"
        apply = shlex.join(Git(source.path).command("apply", patch))
        return f"{named}\nTo take the changes: {apply}"
