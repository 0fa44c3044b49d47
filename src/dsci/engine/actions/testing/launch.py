"""Starting pytest once, with the plugin's request and under the tests' deadline."""

import tempfile
from dataclasses import asdict, dataclass, field
from pathlib import Path

import msgspec

from dsci.engine.actions.testing.command import pytest_command, random_seed, request_file, test_variables
from dsci.engine.actions.testing.deadlines import Deadlines
from dsci.engine.actions.testing.durations import read_durations
from dsci.engine.actions.testing.events import Session
from dsci.engine.actions.testing.explain import conclude
from dsci.engine.actions.testing.order import Order
from dsci.engine.actions.testing.targets import Selection
from dsci.engine.core.run import Finished
from dsci.engine.core.variables import device_count, scratch_root
from dsci.engine.prepare.packages.virtualenv import Environment
from dsci.engine.prepare.projects.jit_locks import no_abandoned_locks
from dsci.engine.prepare.toolchain.cuda import short
from dsci.host.files import empty_folder
from dsci.model.job import DEEPSPEED, Phase


@dataclass(frozen=True)
class Choice:
    """Which of the collected tests one start of pytest runs."""

    only: list[str] = field(default_factory=list)
    done: list[str] = field(default_factory=list)
    order: Order = field(default_factory=list)


class Launcher:
    def __init__(self, environment: Environment, phase: Phase) -> None:
        self._environment = environment
        self._run = environment.run
        self._phase = phase
        workspace = self._run.plan.workspace
        self.root = workspace.tree(phase.project)
        self.folder = self.root / phase.folder
        self._events = workspace.temporary / "pytest.events"
        self._stacks = workspace.temporary / "stacks"
        self._preload_refusal = workspace.temporary / "preload.refusal"

    def new_session(self) -> Session:
        self._events.write_bytes(b"")
        empty_folder(self._stacks)
        return Session(self._events)

    def run(self, session: Session, selection: Selection, workers: int, choice: Choice) -> Finished:
        """Fills `session`, even if the job is ended meanwhile."""
        run, plan = self._run, self._run.plan
        request_file(plan).write_bytes(msgspec.json.encode(self._request(choice)))
        deadlines = Deadlines(session, self._stacks, plan.test_timeout, run.say)
        with tempfile.TemporaryDirectory(
            prefix="dsci-", dir=scratch_root(plan), ignore_cleanup_errors=True
        ) as scratch:
            arguments = self._arguments_for_this_environment(Path(scratch))
            if choice.order and workers:
                # Each worker runs its own list, which a replacement could not take over.
                arguments += ["--dist=each", "--max-worker-restart=0"]
            command = pytest_command(plan, self._phase, selection, workers, arguments)
            variables = test_variables(plan, run.variables, run.record.hardware.cores // max(1, workers))
            try:
                with no_abandoned_locks(self._environment), deadlines.enforced():
                    finished = run.attempt(
                        command, cwd=self.folder, variables=variables, stop=deadlines.stalled
                    )
            except BaseException:
                conclude(session, "the job was ended", [], self.root)
                raise
        session.ending = (
            f"pytest was stopped: {session.stopped}" if session.stopped else f"pytest {finished.outcome}"
        )
        conclude(session, session.ending, finished.lines[-40:], self.root)
        if self._preload_refusal.exists():
            run.note("Importing DeepSpeed starts CUDA here, so the tests' forkserver preloaded nothing.")
        return finished

    def _request(self, choice: Choice) -> dict[str, object]:
        plan = self._run.plan
        shard = plan.options.shard
        durations = read_durations(plan.job.name, plan.workspace.tree(DEEPSPEED)) if shard else {}
        devices = device_count(plan, self._run.record.hardware)
        return {
            **asdict(choice),
            "events": str(self._events),
            "stacks": str(self._stacks),
            "shard": shard,
            "durations": durations.get(self._phase.name, {}),
            "skips": {
                test.name: f"not enough GPUs are available: {test.devices} required, {devices} available"
                for test in self._phase.multi_device_tests
                if test.devices > devices
            },
            # An NPU's runtime has not been shown to survive it.
            "preload": plan.options.preload and plan.accelerator != "npu",
            "preload_refusal": str(self._preload_refusal),
        }

    def _arguments_for_this_environment(self, scratch: Path) -> list[str]:
        environment = self._environment
        versions = {"torch": environment.version("torch"), "cuda": environment.inventory.torch_cuda}
        # conftest.py cannot check the CUDA version of a torch that has none.
        arguments = [
            f"--{name}_ver={short(versions[name])}" for name in self._phase.check_versions if versions[name]
        ]
        if (seed := random_seed(environment)) is not None:
            arguments.append(f"--randomly-seed={seed}")
        arguments += [f"-pno:{name}" for name in environment.inventory.host_plugins]
        return [*arguments, f"--basetemp={scratch / 'tmp'}"]
