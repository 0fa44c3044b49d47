"""For `doctor`: whether the package index and the toolchains' channel answer, with the user's settings."""

import queue
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import Shell
from dsci.engine.prepare.toolchain.conda import address_of, toolchain_folder
from dsci.engine.prepare.toolchain.step import TOOLS
from dsci.host.downloads import Downloader
from dsci.host.package_settings import NETWORK_CURE
from dsci.model.errors import Cause, Failure
from dsci.project.project import Project
from dsci.store.entries import is_whole

_INDEX, _CHANNEL = "package index", "conda-forge"
# A firewall that drops requests would otherwise hold `doctor` up for minutes.
_PATIENCE_SECONDS = 10
_INSTEAD = "See above, or use --offline --wheelhouse."


@dataclass(frozen=True)
class Reach:
    # By what was asked: how it failed, or empty if it answered.
    complaints: dict[str, str] = field(default_factory=dict)

    @property
    def facts(self) -> dict[str, str]:
        return {name: complaint or "answers" for name, complaint in self.complaints.items()}

    def obstacles(self, plan: Plan) -> Iterator[Cause]:
        """Only for what the job has yet to download."""
        if self.complaints.get(_INDEX) and not plan.workspace.python.exists():
            yield Cause("The package index cannot be reached.", _INSTEAD)
        needs_tools = plan.installs_deepspeed and plan.pins.toolchain_lock(TOOLS).exists()
        tools = toolchain_folder(plan, TOOLS, plan.pins.toolchain_packages(TOOLS)) if needs_tools else None
        if self.complaints.get(_CHANNEL) and tools and not is_whole(tools):
            yield Cause("conda-forge cannot be reached, for ccache and libaio.", _INSTEAD)


def try_network(project: Project, shell: Shell) -> Reach:
    downloader = Downloader(shell.variables)

    def ask_index() -> None:
        # Every job's lock has it.
        if not downloader.files_of("packaging"):
            raise Failure("It answers, but lacks the package `packaging`.", NETWORK_CURE)

    def ask_channel() -> None:
        if project.pins.toolchain_lock(TOOLS).exists():
            package = project.pins.toolchain_packages(TOOLS)[0]
            downloader.check(address_of(package.file))

    answers = {_INDEX: _in_background(ask_index), _CHANNEL: _in_background(ask_channel)}
    complaints = {}
    for name, answer in answers.items():
        try:
            complaints[name] = shell.log.redactor.text(answer.get(timeout=_PATIENCE_SECONDS))
        except queue.Empty:
            complaints[name] = f"No answer within {_PATIENCE_SECONDS} s. {NETWORK_CURE}"
    return Reach(complaints)


def _in_background(ask: Callable[[], None]) -> "queue.Queue[str]":
    answer: queue.Queue[str] = queue.Queue()

    def work() -> None:
        try:
            ask()
        except (Failure, OSError) as error:
            answer.put(" ".join(str(error).splitlines()))
        else:
            answer.put("")

    threading.Thread(target=work, daemon=True).start()
    return answer
