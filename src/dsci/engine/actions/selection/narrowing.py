"""`--changed`: leaving the unaffected tests out of each phase."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from dsci.engine.actions.selection.choice import Choice
from dsci.engine.actions.testing.plugin import PhasePlugin
from dsci.engine.core.plan import Plan
from dsci.engine.prepare.prepared import Prepared
from dsci.host.json_files import write_json
from dsci.model.case import Case
from dsci.model.errors import Failure
from dsci.model.job import Phase
from dsci.model.record import PhaseResult
from dsci.store.failures import WHOLE_PHASE


@dataclass(frozen=True)
class Narrowing(PhasePlugin):
    choice: Choice
    # With a map of other conditions, a test may rightly skip here although it passed there.
    is_exact: bool = True

    def attach(self, prepared: Prepared, phase: Phase) -> tuple[Prepared, Phase]:
        plugin = (
            "-p",
            "dsci_payload.recording.changed_plugin",
            f"--dsci-changed={_request_file(prepared.plan)}",
        )
        return prepared, replace(phase, arguments=(*phase.arguments, *plugin))

    @contextmanager
    def around(self, prepared: Prepared, result: PhaseResult, cases: Mapping[str, Case]) -> Iterator[None]:
        plan = prepared.plan
        chosen = {test.id: test for test in self.choice.chosen if test.phase == result.name}
        for name, test in chosen.items():
            prepared.shell.log.say(f"{name}: {self.choice.chosen[test]}", live=False)
        failed = [test.id for test in plan.stored_failures_of(result.name)]
        count = plan.workspace.temporary / "changed.count"
        count.unlink(missing_ok=True)
        left_out = {test.id for test in self.choice.left_out if test.phase == result.name}
        request = {
            # Red must not turn green unrun.
            "left_out": [] if WHOLE_PHASE in failed else sorted(left_out.difference(failed)),
            "order": list(dict.fromkeys([*failed, *chosen])),
            "place_of_new_tests": len(failed),
            "count": str(count),
        }
        write_json(_request_file(plan), request)
        try:
            yield
        finally:
            result.left_out = int(count.read_text()) if count.exists() else 0
        passed_before = [name for name in cases if name in chosen and chosen[name].outcome == "passed"]
        is_whole = not plan.options.shard or plan.options.shard[1] == 1
        if (
            self.is_exact
            and is_whole
            and passed_before
            and all(case.outcome == "skipped" for case in cases.values())
        ):
            raise Failure(
                f"{result.name} tested nothing: all {len(cases)} chosen tests were skipped, "
                f"though {passed_before[0]} passed when the map was recorded.",
                detail=cases[passed_before[0]].message,
            )


def _request_file(plan: Plan) -> Path:
    return plan.workspace.temporary / "changed.request"
