"""`--cov`: the steps that have coverage.py follow every Python of the tests, and report on the checkout."""

import importlib.util
import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import Command
from dsci.engine.core.step import Description
from dsci.engine.prepare.prepared import Check, Prepared, PreparedStep
from dsci.host.files import empty_folder
from dsci.model.coverage_request import CoverageReport, coverage_request
from dsci.model.errors import Failure, UsageError
from dsci.model.job import DEEPSPEED
from dsci.model.source import Checkout

_STARTER = "import coverage\n\ncoverage.process_startup()\n"
# The package has links to these.
_WHOLE_PACKAGE = ("deepspeed", "accelerator", "op_builder")


class StartCoverage(PreparedStep):
    """The job borrows deepspeed-ci's own coverage.py, so its pins stay as they are."""

    name = "start coverage"

    def perform(self) -> Prepared:
        plan, folder = self.plan, empty_folder(_folder(self.plan))
        if plan.python in ("3.8", "3.9"):
            raise UsageError(f"--cov needs Python 3.10 or later, and this job has {plan.python}.")
        own = importlib.util.find_spec("coverage")
        assert own and own.origin
        (folder / "coverage").symlink_to(Path(own.origin).parent)
        (folder / "sitecustomize.py").write_text(_STARTER)
        tree = plan.workspace.tree(DEEPSPEED)
        included = [
            tree / source / "**" if (tree / source).is_dir() else tree / source for source in _sources(plan)
        ]
        (folder / "settings").write_text(
            f"[run]\ndata_file = {_escaped(folder / 'data')}\nparallel = true\n"
            f"branch = {coverage_request(plan.pytest).branches}\n"
            # Forked tests and ranks leave by os._exit, and a pool ends its ranks by a signal.
            "patch = _exit\nsigterm = true\ndisable_warnings = no-data-collected, no-ctracer\n"
            "include =" + "".join(f"\n  {_escaped(path)}" for path in included)
        )
        return self.dry_result()

    def describe(self) -> Description:
        yield "Has coverage.py start in every Python of the tests."

    def dry_result(self) -> Prepared:
        folder = _folder(self.plan)
        variables = {"COVERAGE_PROCESS_START": str(folder / "settings")}
        variables |= self.shell.prepended("PYTHONPATH", folder)
        return replace(self.prepared, shell=self.shell.with_variables(variables))


class ReportCoverage(Check):
    name = "report coverage"

    def perform(self) -> None:
        plan, log = self.plan, self.shell.log
        request = coverage_request(plan.pytest)
        self._combine()
        for report in request.reports:
            self._run(_arguments(report), told=True)
        percent = float(self._run(["report", "--format=total", "--precision=2"], told=False))
        log.conclude(f"{percent:g}%")
        if percent < request.least_percent:
            raise Failure(
                f"The coverage is {percent:g}%, and --cov-fail-under asks for {request.least_percent:g}%."
            )

    def describe(self) -> Description:
        yield "Adds up what each process ran, under the paths of the checkout."
        yield from (
            self._command(_arguments(report)) for report in coverage_request(self.plan.pytest).reports
        )

    def _combine(self) -> None:
        import coverage

        plan, copy, own = self.plan, self.plan.workspace.tree(DEEPSPEED), _root(self.plan)
        data = coverage.CoverageData(self._data_file)
        (data.add_arcs if coverage_request(plan.pytest).branches else data.add_lines)({})
        for file in _folder(plan).glob("data.*"):
            if not file.name.endswith("-journal"):
                data.update(coverage.CoverageData(file), lambda path: path.replace(str(copy), str(own), 1))
        # A file that no test has imported counts too.
        data.touch_files([str(own / file.relative_to(copy)) for file in _python_files(plan)])

    @property
    def _data_file(self) -> Path:
        return self.shell.log.folder / "coverage.sqlite"

    def _command(self, arguments: list[str]) -> Command:
        words = [sys.executable, "-I", "-m", "coverage", *arguments, "--ignore-errors"]
        return Command([*words, f"--data-file={self._data_file}"], self.plan.project.typed_in)

    def _run(self, arguments: list[str], told: bool) -> str:
        finished = self.shell.attempt(self._command(arguments), told=told)
        if not finished.ok:
            raise finished.failure("coverage.py")
        return finished.lines[-1]


def _arguments(report: CoverageReport) -> list[str]:
    if report.target:
        return [report.kind, "-d" if report.kind == "html" else "-o", report.target]
    missing = ["--show-missing"] if report.kind == "term-missing" else []
    return ["report", *missing, *(["--skip-covered"] if report.skips_covered else [])]


def _folder(plan: Plan) -> Path:
    return plan.workspace.temporary / "coverage"


def _root(plan: Plan) -> Path:
    return plan.source.path if isinstance(plan.source, Checkout) else plan.workspace.tree(DEEPSPEED)


def _sources(plan: Plan) -> list[str]:
    """From the project's root."""
    root = _root(plan)
    found: list[str] = []
    for name in coverage_request(plan.pytest).sources or [DEEPSPEED]:
        module = name.replace(".", "/")
        places = (plan.project.typed_in / name, root / name, root / module, root / f"{module}.py")
        paths = (path.resolve() for path in places if path.exists())
        if not (path := next((path for path in paths if path.is_relative_to(root)), None)):
            raise UsageError(f"--cov={name} is no folder, file or module of {root}.")
        found += _WHOLE_PACKAGE if path == root / DEEPSPEED else [os.path.relpath(path, root)]
    return found


def _python_files(plan: Plan) -> Iterator[Path]:
    for source in (plan.workspace.tree(DEEPSPEED) / name for name in _sources(plan)):
        yield from [source] if source.is_file() else source.rglob("*.py")


def _escaped(path: Path) -> str:
    """coverage.py fills in variables."""
    return str(path).replace("$", "$$")
