"""Having a phase's pytest, workers and ranks forked from a preloader. See `dsci_payload.preloading`."""

from dataclasses import replace

from dsci.engine.actions.testing.events import PytestRun
from dsci.engine.core.shell import Command
from dsci.engine.prepare.prepared import Prepared
from dsci.engine.prepare.sources.targets import folders_up_to
from dsci.host.actions import in_ci
from dsci.host.json_files import write_json
from dsci.host.package_data import PAYLOAD
from dsci.model.job import DEEPSPEED, Phase
from dsci.store.residents import FOLDER, IDLE_SECONDS, messages


class Preloader:
    """`dsci test` leaves it running for the next command. Any other run has one of its own."""

    def __init__(self, prepared: Prepared, phase: Phase) -> None:
        plan = self._plan = prepared.plan
        self._phase, self._log = phase, prepared.shell.log
        self._is_resident = plan.is_interactive and not in_ci()
        self._folder = (plan.workspace.root if self._is_resident else plan.workspace.temporary) / FOLDER
        # Apart, or another run's variables would put the resident's imports out of date.
        self._recipe = (self._folder if self._is_resident else plan.workspace.root) / "preloaded-imports.json"
        self._may_learn_again = True
        # Both must see every process from its start.
        is_measured = plan.options.record_use or plan.pytest.measures_coverage
        self.is_used = (
            plan.preloads
            and phase.project == DEEPSPEED
            and not is_measured
            and plan.python != "3.8"
            # Without torch, the imports take less than starting a preloader.
            and bool(plan.is_interactive or prepared.virtualenv.version("torch"))
        )

    def stand_in(self, role: str) -> list[str]:
        """The words that take the place of `python`."""
        return [
            str(self._plan.workspace.python),
            "-S",
            str(PAYLOAD),
            "preloading.stand_in",
            str(self._folder),
            role,
        ]

    def serving(self, command: Command) -> Command:
        """The command of a pytest, changed so that a fork of the preloader runs it."""
        if not self.is_used:
            return command
        tree = self._plan.workspace.tree(DEEPSPEED)
        folders = reversed(folders_up_to(tree, tree / self._phase.folder))
        settings = {
            "tree": f"{tree}/",
            "conftests": [str(folder / "conftest.py") for folder in folders],
            "recipe": str(self._recipe),
            "idle_seconds": IDLE_SECONDS if self._is_resident else None,
        }
        self._folder.mkdir(mode=0o700, exist_ok=True)
        write_json(self._folder / messages.SETTINGS, settings)
        _python, payload, script, *arguments = command.arguments
        plugin = ["-p", "dsci_payload.preloading.plugin"]
        return replace(command, arguments=[*self.stand_in("pytest"), payload, script, *plugin, *arguments])

    def wants_a_restart(self, run: PytestRun) -> bool:
        """After a doubt, pytest starts again: with new imports if DeepSpeed's have changed, or else cold."""
        for why in sorted(run.why_children_cold):
            self._tell(f"A worker or a rank started cold, because {why}.")
        if run.doubt and run.is_recipe_outdated and self._may_learn_again:
            self._may_learn_again = False
            self._log.say(f"The preloaded imports are out of date: {run.doubt}.")
            self._recipe.unlink(missing_ok=True)
        elif reason := run.doubt or run.why_cold:
            self.is_used = False
            self._tell(f"Starting cold, because {reason}.")
        return bool(run.doubt)

    def _tell(self, text: str) -> None:
        (self._log.tell if self._plan.is_interactive else self._log.say)(text)
