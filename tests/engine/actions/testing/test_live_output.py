from types import SimpleNamespace

from dsci.engine.actions.testing.events import Activity, PytestRun
from dsci.engine.actions.testing.live_output import LiveOutput


def test_a_budgeted_run_names_a_test_that_keeps_it_waiting_once(tmp_path):
    told, clock = [], [0]
    log = SimpleNamespace(tell=told.append, elapsed=lambda: clock[0])
    plan = SimpleNamespace(options=SimpleNamespace(budget=60), test_timeout=600)
    output = LiveOutput(SimpleNamespace(plan=plan, shell=SimpleNamespace(log=log)), phase=None)
    run = PytestRun(tmp_path, under_way={1: Activity("a.py::test_slow", 1)})
    lines_by_then = []
    for clock[0] in (5, 60, 70, 500):
        output.tell(run)
        lines_by_then.append(len(told))
    assert lines_by_then == [0, 0, 1, 1]
    assert told[0].startswith("Still waiting for a.py::test_slow. It fails after 600 s")
