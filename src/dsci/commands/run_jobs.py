"""The one way to run jobs. `nox -s`, `dsci run` and `dsci test` all call `run_jobs`."""

import secrets
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from dsci.commands.errors import CANCELLED, explain
from dsci.engine.core.plan import Plan, make_plan
from dsci.engine.core.typed_paths import check_tests_exist
from dsci.engine.dry_run import dry_run
from dsci.engine.lifecycle import run_job, signals_restored
from dsci.github.event_options import runs_for_event
from dsci.host import console
from dsci.host.actions import in_ci, set_output
from dsci.host.variables import anchor_paths
from dsci.model.errors import Failure
from dsci.model.job import Job
from dsci.model.options import USUAL_JOB, Options, parse_options
from dsci.model.record import Status
from dsci.model.source import Checkout
from dsci.project.project import Project
from dsci.remote.handover import LAST_LINE, as_handed_over

if TYPE_CHECKING:
    from dsci.report.summary import Summary

Program = Literal["dsci", "dsci test", "nox"]
TEST_USAGE = "dsci test [--job JOB] [--watch] [OPTIONS] [PYTEST ARGS]"


@dataclass(frozen=True)
class _Verdict:
    plan: Plan
    status: Status
    # The first line of the run's report.
    headline: str = ""
    folder: Path | None = None


def run_jobs(project: Project, names: Sequence[str], arguments: Sequence[str], program: Program) -> int:
    """Run each job with these options, even after one has failed, and give the exit status.

    A wrong name or option is a Failure, before any job starts. `program` is the one that the user typed.
    """
    jobs = dict.fromkeys(project.job(name).name for name in names)
    runs = [(job, [*asked, *arguments]) for job in jobs for asked in runs_for_event(project.job(job))]
    plans = [plan for job, words in runs for plan in _plans_by_python(project, job, words, program)]
    if plans[0].options.dry_run:
        print("\n\n".join(map(_describe, plans)))
        return 0
    verdicts = []
    for plan in plans:
        if len(plans) > 1:
            console.show(console.coloured(f"\nRunning {plan.job.name}{_on_python(plan)}", "1"))
        verdicts.append(_run(plan, program))
        if verdicts[-1].status == "cancelled":
            return CANCELLED
        if plan.options.record_use and verdicts[-1].folder:
            set_output("map_folder", str(verdicts[-1].folder))
    failed = [verdict for verdict in verdicts if verdict.status != "passed"]
    if len(plans) > 1:
        _summarize(verdicts, failed)
        if failed and failed[0].folder:
            # The last run may have passed, and must not stand for them all.
            _tell_github(failed[0].folder)
    return 1 if failed else 0


def plan_job(project: Project, name: str, arguments: Sequence[str], usage: str = "") -> Plan:
    """From what was typed to a plan. `usage` is the form of the command, for `--help`."""
    job = job_with_absolute_paths(project, name)
    return as_handed_over(make_plan(job, parse_options(job, arguments, usage), project.typed_in, project))


def job_with_absolute_paths(project: Project, name: str) -> Job:
    """The job, after making the paths in os.environ absolute: its commands start in other folders."""
    job = project.job(name)
    anchor_paths(str(project.typed_in), [data.variable for data in job.needs.data])
    return job


def _plans_by_python(project: Project, job: str, arguments: Sequence[str], program: Program) -> list[Plan]:
    """One plan, or one for each Python of the job's matrix."""
    usage = f"{' '.join(_command_start(job, program))} [OPTIONS] [-- PYTEST ARGS]"
    plan = plan_job(project, job, arguments, TEST_USAGE if program == "dsci test" else usage)
    plan = replace(plan, is_interactive=program == "dsci test")
    if isinstance(plan.source, Checkout):
        check_tests_exist(plan.pytest.tests, plan.phases, plan.source.path, project.typed_in)
    options, plans = plan.options, [plan]
    if plan.job.python_matrix and not (options.python or options.host_torch):
        plans = [plan_job(project, job, ["--python", one, *arguments]) for one in plan.job.python_matrix]
    if plan.job.all_phases and options.seed is None and not options.dry_run:
        # Chosen here so that the command that repeats the run has it.
        seed = secrets.randbelow(2**31)
        plans = [replace(one, options=replace(one.options, seed=seed)) for one in plans]
    return plans


def _command_start(job: str, program: Program) -> list[str]:
    return ["nox", "-s", job, "--"] if program == "nox" else ["dsci", "run", job]


def _describe(plan: Plan) -> str:
    if not plan.options.is_remote:
        return dry_run(plan)
    from dsci.remote.run import describe_remote

    return "\n".join([*describe_remote(plan), dry_run(plan)])


def _run(plan: Plan, program: Program) -> _Verdict:
    # Imported late, so that `--dry-run` and `--help` stay quick.
    from dsci.report.publish import publish
    from dsci.report.sections import headline

    command_start = _command_start(plan.job.name, program)
    try:
        with signals_restored():
            if plan.options.is_remote:
                from dsci.remote.run import run_remotely

                folder, record = run_remotely(plan, command_start, _tell_github)
            else:
                # A workflow's later steps read the record, and so does the starter of a remote run.
                keeps_mistyped = in_ci() or bool(plan.run_folder)
                folder, record = run_job(plan, command_start, _tell_github, keeps_mistyped=keeps_mistyped)
            if plan.run_folder:
                # This is the far side of --container or --slurm. The side that started it writes the report.
                print(LAST_LINE, file=sys.stderr, flush=True)
                return _Verdict(plan, record.status)
            # The HTML page would take a tenth of a quick run. `dsci report --format html` makes it.
            summary = publish(
                plan.home, folder, show=partial(_show_verdict, plan), with_page=not plan.is_interactive
            )
            if target := plan.pytest.last("--junitxml"):
                from dsci.report.merged_junit import write_merged_junit

                write_merged_junit(folder, record, Path(target))
            # The report also checks the record against the JUnit files.
            return _Verdict(plan, summary.record.status, headline(summary), folder)
    except (Failure, OSError) as error:
        print(explain(error), file=sys.stderr)
        return _Verdict(plan, "failed", f"FAILED: {plan.job.name}, without a report")


def _show_verdict(plan: Plan, summary: "Summary") -> None:
    from dsci.report.brief import print_brief
    from dsci.report.text import print_verdict

    verbose = plan.options.verbose or in_ci()
    if verbose or not plan.is_interactive:
        return print_verdict(summary, verbose, plan.project.typed_in)
    job = [] if plan.job.name == USUAL_JOB else ["--job", plan.job.name]
    # --failed brings back all other options.
    place = Options(source=plan.options.source, container=plan.options.container, slurm=plan.options.slurm)
    repeat = shlex.join(["dsci", "test", *job, *place.arguments(), "--failed"])
    print_brief(summary, plan.home, plan.project.typed_in, repeat)


def _summarize(verdicts: list[_Verdict], failed: list[_Verdict]) -> None:
    jobs = {verdict.plan.job.name for verdict in verdicts}
    if len(jobs) == 1:
        count = f"{jobs.pop()} {'failed' if failed else 'passed'} on {len(failed or verdicts)}"
        title = f"{count} of {len(verdicts)} {'Pythons' if verdicts[0].plan.job.python_matrix else 'runs'}"
    else:
        failed_jobs = {verdict.plan.job.name for verdict in failed}
        title = f"{len(failed_jobs or jobs)} of {len(jobs)} jobs {'failed' if failed else 'passed'}"
    console.show(console.coloured(f"\nSummary: {title}", "1;31" if failed else "1;32"))
    for verdict in verdicts:
        console.show(f"  {verdict.headline}{_on_python(verdict.plan)}")
        if verdict.status != "passed" and verdict.folder:
            console.show(f"    dsci report --run {verdict.folder.name}")


def _on_python(plan: Plan) -> str:
    return f" on Python {plan.python}" if plan.job.python_matrix else ""


def _tell_github(folder: Path) -> None:
    set_output("run_folder", str(folder))
