"""Deciding for each check what this machine does about it, and in which order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from pathlib import PurePath

from dsci.accelerators.table import CPU, accelerator_named
from dsci.check.ops import reached_ops
from dsci.check.verdict import State, Verdict
from dsci.engine.actions.selection.change import Change
from dsci.engine.core.plan import OWN_PYTHON, USUAL_ARCHITECTURE, Plan, make_plan
from dsci.engine.core.shell import Shell
from dsci.engine.prepare.needs import Probed, missing_devices, missing_needs, missing_tools
from dsci.engine.prepare.sources.suitability import check_suits
from dsci.github.started import UNREADABLE, ExpectedCheck
from dsci.model.errors import Failure
from dsci.model.job import DEEPSPEED, CheckSignOffs, Job, Phase, RunCommand
from dsci.model.options import USUAL_RANKS, Options, parse_options
from dsci.project.project import Project
from dsci.report.outline import counted

# An op takes about a minute of one core.
_MOST_OPS = 4


class Stage(IntEnum):
    """The order of the checks. Tests come early, because their first failure comes within seconds."""

    WITHOUT_INSTALLING = 1
    TESTS = 2
    INSTALLING = 3
    REHEARSALS = 4
    COMPILING = 5


@dataclass(frozen=True)
class Task:
    plan: Plan
    # The part of GitHub's check that it does, if that is known beforehand and is not all.
    part: str = ""
    # The job whose run has this one's tests too. Then this one does not run.
    covered_by: str = ""

    @property
    def name(self) -> str:
        return self.plan.job.name

    @property
    def stage(self) -> Stage:
        plan = self.plan
        if plan.precompiles:
            return Stage.COMPILING
        if plan.phases:
            return Stage.REHEARSALS if plan.is_rehearsal else Stage.TESTS
        return Stage.INSTALLING if plan.installs_deepspeed else Stage.WITHOUT_INSTALLING


@dataclass(frozen=True)
class Planner:
    project: Project
    change: Change
    # --offline, --wheelhouse and --torch, each with its value.
    typed: Sequence[Sequence[str]]
    budget: float
    shell: Shell
    probed: Probed

    def plan(self, checks: Sequence[ExpectedCheck]) -> tuple[list[Task], list[Verdict]]:
        """What to run, in order, and the verdicts that need no run."""
        planned = [self._task_or_verdict(check) for check in checks]
        tasks = [one for one in planned if isinstance(one, Task)]
        tasks.sort(key=lambda task: (task.stage, _weight(task.plan)))
        return list(_sharing_runs(tasks)), [one for one in planned if isinstance(one, Verdict)]

    def _task_or_verdict(self, check: ExpectedCheck) -> Task | Verdict:
        try:
            task = self._task(check)
        except Failure as obstacle:
            return Verdict.because_of(obstacle, check.name, State.LEFT)
        try:
            check_suits(task.plan, self.change.now.root)
        except Failure as refusal:
            # As when the change deletes a module that a companion imports. GitHub's run would refuse it too.
            return Verdict.because_of(refusal, check.name, State.FAILED)
        return task

    def _task(self, check: ExpectedCheck) -> Task:
        """Raises a Failure that says why this machine cannot do the check."""
        if check.verdict == UNREADABLE:
            raise Failure("Its workflow's triggers cannot be read, so GitHub may refuse the file.")
        if not (job := check.job):
            raise Failure("deepspeed-ci has no job for this workflow.")
        if job.all_actions and all(isinstance(action, CheckSignOffs) for action in job.all_actions):
            self._require_commits()
        plan = self._plan(job, Options())
        if any(missing_devices(plan, self.probed)):
            # A companion's tests would need its clone and its models, and no map speaks for them.
            own = tuple(phase.name for phase in job.all_phases if phase.project == DEEPSPEED)
            if not own or job.needs.data or job.build.all_ops:
                raise Failure(needs_device(job))
            plan = self._plan(
                job, Options(accelerator=CPU.name, phases=() if len(own) == len(job.all_actions) else own)
            )
        task = self._narrowed(plan)
        lacking = [] if plan.is_rehearsal else missing_needs(task.plan, self.probed, self.shell.variables)
        for cause in (*missing_tools(task.plan, self.shell.variables), *lacking):
            raise Failure(cause.message, cause.cure)
        return task

    def _require_commits(self) -> None:
        git = self.change.git
        if git.commit_of("HEAD") == self.change.base.id:
            raise Failure("This branch has no commit of its own yet.")
        if git.text("rev-parse", "--is-shallow-repository") == "true":
            raise Failure("This clone is shallow.", "`git fetch --unshallow` gets its history.")

    def _narrowed(self, plan: Plan) -> Task:
        job, parts = plan.job, []
        options = Options(accelerator=plan.options.accelerator, phases=plan.options.phases)
        if job.can_follow_a_change:
            options = replace(options, changed=self.change.branch)
        if job.all_phases:
            options = replace(options, budget=self.budget, ranks=self._ranks(plan))
        if job.python_matrix[1:]:
            python = OWN_PYTHON if OWN_PYTHON in job.python_matrix else plan.python
            options = replace(options, python=python)
            parts.append(f"on Python {python}, where GitHub takes {', '.join(job.python_matrix)}")
        elif job.python_matrix:
            options = replace(options, python=job.python_matrix[0])
        if job.build.all_ops:
            if not (ops := reached_ops(plan, self.change)):
                raise Failure("The change reaches no op. GitHub builds them all the same.")
            options = replace(options, ops=tuple(ops[:_MOST_OPS]), architectures=self._architecture(plan))
            reach = (
                f"of the {len(ops)} that the change reaches"
                if ops[_MOST_OPS:]
                else "which the change reaches"
            )
            parts.append(f"{counted(len(options.ops), 'op')} {reach}: {', '.join(options.ops)}")
            parts += (f"for the architecture {one}" for one in options.architectures)
        return Task(self._plan(job, options), ", ".join(parts))

    def _ranks(self, plan: Plan) -> int:
        """As many as /dev/shm has room for."""
        if plan.runs_on is not CPU:
            return 0
        for ranks in (USUAL_RANKS, 2):
            tried = replace(plan, options=replace(plan.options, ranks=ranks))
            if not any(missing_tools(tried, self.shell.variables)):
                return ranks
        return 0

    def _architecture(self, plan: Plan) -> tuple[str, ...]:
        wanted = [*(gpu.capability for gpu in self.probed.hardware.gpus), USUAL_ARCHITECTURE]
        own = plan.listed_architectures
        return (next((one for one in wanted if one in own), own[0]),) if own else ()

    def _plan(self, job: Job, options: Options) -> Plan:
        typed = [word for words in self.typed if _takes(job, options, words) for word in words]
        arguments = [*options.arguments(), *typed]
        plan = make_plan(job, parse_options(job, arguments), self.project.typed_in, self.project)
        return replace(plan, is_interactive=True)


def needs_device(job: Job) -> str:
    return f"It needs an {accelerator_named(job.needs.accelerator).device}."


def _takes(job: Job, options: Options, words: Sequence[str]) -> bool:
    """A job that builds for a device cannot do with torch's CPU build."""
    if words[0] != "--torch":
        return True
    builds_for = job.build.target or options.accelerator or job.needs.accelerator
    return job.installs_deepspeed and (words[1] != CPU.name or builds_for == CPU.name)


def _weight(plan: Plan) -> tuple[bool, int]:
    """Among tests, a job with a map goes first. Other jobs are the quicker, the less they run."""
    return not plan.job.workflow.has_use_map, sum(isinstance(one, RunCommand) for one in plan.actions)


def _sharing_runs(tasks: list[Task]) -> Iterator[Task]:
    """A rehearsal would only repeat what a job for the CPU runs, in a virtualenv of its own."""
    on_cpu = [task for task in tasks if task.stage is Stage.TESTS and task.plan.runs_on is CPU]
    for task in tasks:
        hosts = (
            host.name
            for host in on_cpu
            if task.stage is Stage.REHEARSALS
            and all(any(_holds(wide, phase) for wide in host.plan.phases) for phase in task.plan.phases)
        )
        yield replace(task, covered_by=next(hosts, ""))


def _holds(wide: Phase, phase: Phase) -> bool:
    def kind(one: Phase) -> tuple[str, ...]:
        return one.project, one.marker, one.added_tests

    def targets(one: Phase) -> list[PurePath]:
        return [PurePath(one.folder, target) for target in one.targets]

    return (
        kind(wide) == kind(phase)
        and not wide.picks
        and all(any(map(target.is_relative_to, targets(wide))) for target in targets(phase))
    )
