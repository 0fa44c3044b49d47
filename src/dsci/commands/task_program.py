"""invoke's own program, as it runs the tasks for the `dsci` command."""

import re
from importlib.metadata import version

from invoke.config import Config
from invoke.exceptions import ParseError
from invoke.program import Program

from dsci.commands.tasks import namespace
from dsci.model.errors import UsageError


def run_task() -> None:
    """The one that `sys.argv` names."""
    _Program(version("deepspeed-ci"), namespace, name="dsci", binary="dsci", config_class=_WithoutFiles).run()


class _WithoutFiles(Config):
    def load_base_conf_files(self) -> None:
        """invoke's files in HOME say nothing to these tasks, and HOME may be closed to this user."""


class _Program(Program):
    def parse_tasks(self) -> None:
        try:
            super().parse_tasks()
        except ParseError as error:
            command = "dsci" if self.argv[1].startswith("-") else f"dsci {self.argv[1]}"
            raise UsageError(
                _in_plain_words(error, command), f"`{command} --help` lists the options."
            ) from error


def _in_plain_words(error: ParseError, command: str) -> str:
    if stray := re.fullmatch(r"No idea what (.*) is!", str(error), re.DOTALL):
        return f"{command} does not take {stray[1]}."
    if flag := re.match(r"Flag <Argument: ([\w-]+).* needed value", str(error)):
        return f"--{flag[1].replace('_', '-')} needs a value."
    return str(error)
