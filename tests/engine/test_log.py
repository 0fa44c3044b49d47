import pytest

from dsci.engine.core.log import RunLog
from dsci.model.errors import Failure
from dsci.model.options import Options
from dsci.model.record import Record


def test_a_failure_keeps_its_step_although_another_runs_before_it_is_recorded(tmp_path):
    log = RunLog(tmp_path, Record(id="1", job="job", stack="current", started=""), Options())
    with pytest.raises(Failure) as raised, log.step("jit ops"):
        raise Failure("An op does not compile.")
    with log.step("ds_report"):
        pass
    log.fail(raised.value.cause)
    assert [cause.step for cause in log.record.causes] == ["jit ops"]
