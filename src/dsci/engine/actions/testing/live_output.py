"""What the user sees while pytest runs: a count, each failure, what is being compiled, and a debugger."""

import itertools
import math
import textwrap
from dataclasses import replace

from dsci.engine.actions.testing.events import PytestRun
from dsci.engine.actions.testing.excuses import excuse
from dsci.engine.actions.testing.explain import blame_the_compiler, explain
from dsci.engine.prepare.prepared import Prepared
from dsci.host import console
from dsci.model.case import Case
from dsci.model.job import Phase

_FAILURES_NAMED = 50
_FAILURES_WITH_OUTPUT = 3
_OUTPUT_LINES = 15
_SECONDS_OF_A_SHORT_RUN = 10
_SECONDS_OF_A_LONG_WAIT = 60


class LiveOutput:
    """Follows the pytest runs of one phase, one after another."""

    def __init__(self, prepared: Prepared, phase: Phase) -> None:
        self._prepared = prepared
        self._phase = phase
        self._log = prepared.shell.log
        self._done: set[str] = set()
        self._failed = 0
        self._total = 0
        self._waiting_since: dict[str, float] = {}
        self._seen = dict.fromkeys(
            ("finished", "debugger_output", "compiling", "compilations", "preloads"), 0
        )

    def start_run(self) -> None:
        self._seen = dict.fromkeys(self._seen, 0)

    def tell(self, run: PytestRun) -> None:
        log = self._log
        for text in run.debugger_output[self._advance("debugger_output", len(run.debugger_output)) :]:
            console.end_progress()
            log.tell(text, end="")
        for reason in run.preloads[self._advance("preloads", len(run.preloads)) :]:
            because = f", because {reason}" if reason else ""
            (log.tell if log.is_brief else log.say)(f"Starting cold, and preloading the packages{because}.")
        for source in run.compiling[self._advance("compiling", len(run.compiling)) :]:
            log.tell(f"A test is compiling {source}.")
        for compilation in run.compilations[self._advance("compilations", len(run.compilations)) :]:
            started = round(log.elapsed() - compilation.seconds, 3)
            log.findings.compilations.append(replace(compilation, started=started, on_demand=True))
        seen = self._advance("finished", len(run.finished))
        for case in itertools.islice(run.finished.values(), seen, None):
            # A second try is no news.
            if case.id not in self._done and case.outcome == "failed" and not run.quit:
                self._tell_failure(case, run)
            self._done.add(case.id)
        if self._prepared.plan.options.budget:
            self._name_long_tests(run)
        self._total = max(self._total, len(run.selected or ()), len(self._done))
        if run.selected:
            console.count(
                len(self._done), self._total, f"tests, {self._failed} failed" if self._failed else "tests"
            )

    def _name_long_tests(self, run: PytestRun) -> None:
        """Whoever gave a budget expects an answer by now."""
        now, deadline = self._log.elapsed(), self._prepared.plan.test_timeout
        for test in [activity.id for activity in run.under_way.values() if not activity.debugged]:
            if now - self._waiting_since.setdefault(test, now) > _SECONDS_OF_A_LONG_WAIT:
                self._waiting_since[test] = math.inf
                self._log.tell(
                    f"Still waiting for {test}. It fails after {deadline:g} s, and Ctrl-C ends the run."
                )

    def _advance(self, kind: str, count: int) -> int:
        seen, self._seen[kind] = self._seen[kind], count
        return seen

    def _tell_failure(self, reported: Case, run: PytestRun) -> None:
        case = replace(reported)
        if activity := next((item for item in reversed(run.activities) if item.id == case.id), None):
            explain(case, activity, self._prepared.plan.workspace.tree(self._phase.project))
        blame_the_compiler(case, run)
        excuse(case, self._prepared, self._phase)
        if case.outcome != "failed":
            return
        self._failed += 1
        if self._log.verbose or self._prepared.plan.pytest.shows_output or self._failed > _FAILURES_NAMED:
            return
        first_line = case.message.strip().partition("\n")[0]
        lines = [f"FAILED {case.id}", f"  {first_line[:200]}"]
        if self._log.is_brief:
            # The verdict has the rest, and after a short run it comes soon enough.
            if self._log.elapsed() > _SECONDS_OF_A_SHORT_RUN or self._prepared.plan.options.budget:
                self._log.tell("\n".join(lines))
            return
        if case.output.strip() and self._failed <= _FAILURES_WITH_OUTPUT:
            printed = "\n".join(case.output.strip().splitlines()[-_OUTPUT_LINES:])
            lines += ["  It printed:", textwrap.indent(printed, "  | ")]
        if self._failed == _FAILURES_NAMED:
            lines.append("Further failures are only counted.")
        self._log.tell("\n".join(lines))
