"""Running pytest until every selected test has a result, then giving the failed ones one more try."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from dsci.engine.build.jit_locks import no_abandoned_locks
from dsci.engine.packages.environment import Environment
from dsci.engine.run import Finished
from dsci.engine.testing.command import pytest_command, random_seed, request_file
from dsci.engine.testing.durations import read_durations
from dsci.engine.testing.events import Case, Session, read_session
from dsci.engine.testing.targets import Selection
from dsci.engine.toolchain.cuda import short
from dsci.engine.variables import scratch_root
from dsci.host.package_data import PAYLOAD
from dsci.model.errors import Failure
from dsci.model.job import DEEPSPEED, Phase
from dsci.model.record import Cause

# Passed, some failed, none collected.
_ORDINARY_EXITS = (0, 1, 5)
_MOST_RESTARTS = 50
# After this many restarts with no progress a file is given up, and after as many files the phase.
_MOST_FRUITLESS = 3


class Attempts:
    def __init__(self, environment: Environment, phase: Phase, selection: Selection, workers: int) -> None:
        self._environment = environment
        self._run = environment.run
        self._phase = phase
        self._selection = selection
        self._workers = workers
        self._folder = self._run.plan.workspace.tree(phase.project) / phase.folder
        self._events = self._run.plan.workspace.temporary / "pytest.events"
        self.cases: dict[str, Case] = {}
        self.imported: set[str] = set()
        self.split = ""
        self.files_of_all_shards: set[str] = set()
        self._share: list[str] = []
        self._given_up: set[str] = set()

    def run_all(self) -> int:
        """After a crash, a fresh process goes on with the rest. Gives how many tests --maxfail left."""
        selected: set[str] = set()
        fruitless = 0
        for _ in range(_MOST_RESTARTS):
            selection = _without(
                self._selection, [os.path.relpath(file, self._folder) for file in self._given_up]
            )
            if not selection.targets:
                return 0
            finished, session = self._attempt(selection, self._workers, done=list(self.cases))
            how = f"was stopped: {session.stopped}" if session.stopped else str(finished.outcome)
            if not session.reached_maxfail:
                _blame(session, f"pytest {how}", finished.lines[-40:])
            self.cases |= session.finished
            selected |= set(session.selected or ())
            left = len(selected - self.cases.keys())
            if session.reached_maxfail:
                return left
            if not session.interrupted:
                failed = any(case.outcome == "failed" for case in session.finished.values())
                status = finished.outcome.status
                if left or session.stopped or status not in _ORDINARY_EXITS or (status == 1 and not failed):
                    raise _broken(how, left, finished)
                return 0
            if session.selected is not None and not left:
                return 0
            progressed = any(case.outcome != "failed" for case in session.finished.values())
            fruitless = 0 if progressed or session.selected is None else fruitless + 1
            if fruitless == _MOST_FRUITLESS**2:
                break
            for case in session.interrupted.values():
                if case.is_file or (fruitless and fruitless % _MOST_FRUITLESS == 0):
                    self._give_up_on(case, selected)
            self._run.say(f"pytest {how}. Going on in a fresh process.")
        raise _broken(how, left, finished)

    def _give_up_on(self, crashed: Case, selected: set[str]) -> None:
        """Fail the rest of its file, so that the other files get their turn."""
        self._given_up.add(crashed.file)
        prefix = f"{crashed.id.partition('::')[0]}::"
        for name in selected - self.cases.keys():
            if name.startswith(prefix):
                message = "Not run: this file's tests keep ending pytest"
                self.cases[name] = Case(name, crashed.file, outcome="failed", message=message)

    def retry_failed(self) -> None:
        failed = {
            name: case for name, case in self.cases.items() if case.outcome == "failed" and not case.is_file
        }
        if len(failed) > self._phase.retry_limit:
            self._run.note(
                f"{len(failed)} tests of {self._phase.name} failed. "
                f"That is more than {self._phase.retry_limit}, so none gets a second try."
            )
        elif failed:
            self._run.say(f"Trying the {len(failed)} failed tests once more, in a fresh process.")
            files = sorted({os.path.relpath(case.file, self._folder) for case in failed.values()})
            _, session = self._attempt(replace(self._selection, targets=files), 0, only=list(failed))
            for name, case in session.finished.items():
                if name in failed and case.outcome == "passed":
                    self.cases[name] = replace(case, flaky=failed[name].message or "failed")

    def _attempt(
        self, selection: Selection, workers: int, *, done: Sequence[str] = (), only: Sequence[str] = ()
    ) -> tuple[Finished, Session]:
        run = self._run
        plan = run.plan
        durations = (
            read_durations(plan.job.name, plan.workspace.tree(DEEPSPEED)) if plan.options.shard else {}
        )
        refusal = plan.workspace.temporary / "preload.refusal"
        request = {
            "events": str(self._events),
            "done": done,
            # A restart may collect fewer files, and would split those differently.
            "only": only or self._share,
            "shard": plan.options.shard,
            "durations": durations.get(self._phase.name, {}),
            # An NPU's runtime has not been shown to survive it.
            "preload": plan.options.preload and plan.accelerator != "npu",
            "preload_refusal": str(refusal),
        }
        request_file(plan).write_bytes(msgspec.json.encode(request))
        self._events.write_bytes(b"")
        search_path = os.pathsep.join(filter(None, (run.variables.get("PYTHONPATH"), str(PAYLOAD))))
        with tempfile.TemporaryDirectory(
            prefix="dsci-", dir=scratch_root(plan), ignore_cleanup_errors=True
        ) as scratch:
            command = pytest_command(plan, self._phase, selection, workers, self._situational(Path(scratch)))
            try:
                with no_abandoned_locks(self._environment):
                    finished = run.attempt(command, cwd=self._folder, variables={"PYTHONPATH": search_path})
            except BaseException:
                self._keep_partial_results(first_try=not only)
                raise
        if refusal.exists():
            run.note("Importing DeepSpeed starts CUDA here, so the tests' forkserver preloaded nothing.")
        session = read_session(self._events)
        self.imported |= session.deepspeed
        if session.split and not self.split:
            self.split, self._share = session.split, session.selected or []
            self.files_of_all_shards = set(session.files_of_all_shards)
        return finished, session

    def _keep_partial_results(self, first_try: bool) -> None:
        """The job is being ended. Name what was running, since that is probably what hung."""
        session = read_session(self._events)
        _blame(session, "the job was ended", [])
        if first_try:
            self.cases |= session.finished
        root = self._run.plan.workspace.tree(self._phase.project)
        for case in session.interrupted.values():
            message = f"{case.id} was still running when the job was ended."
            self._run.fail(Cause(message, file=os.path.relpath(case.file, root), line=case.line))

    def _situational(self, scratch: Path) -> list[str]:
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


def _without(selection: Selection, files: list[str]) -> Selection:
    # pytest does not apply --ignore to a file that is itself a target.
    targets = [target for target in selection.targets if target.partition("::")[0] not in files]
    return replace(selection, targets=targets, ignores=[*selection.ignores, *files])


def _blame(session: Session, what: str, lines: list[str]) -> None:
    for name, case in session.interrupted.items():
        if case.outcome != "failed":
            doing = "this file was being imported" if case.is_file else "this test was running"
            case.outcome, case.message, case.text = "failed", f"While {doing}, {what}", "\n".join(lines)
        session.finished[name] = case


def _broken(how: str, left: int, finished: Finished) -> Failure:
    unrun = f" {left} tests did not run." if left else ""
    return Failure(f"pytest {how.rstrip('.')}.{unrun}", detail="\n".join(finished.lines[-30:]))
