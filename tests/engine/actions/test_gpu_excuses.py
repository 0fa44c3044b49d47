"""A test that upstream expects to pass on a CPU is never excused."""

import pytest
from support.repositories import write

from dsci.engine.actions.testing.excuses import excuse_gpu_assumption
from dsci.model.case import Case, ChildError, Frame

MESSAGE = "AttributeError: module 'torch.cpu' has no attribute 'get_rng_state'"


@pytest.mark.parametrize(
    ("conftest", "world_size", "outcome"),
    [("", 2, "skipped"), ("", 1, "failed"), ("os.environ.get('DS_MULTIRANK_ONLY')", 2, "failed")],
)
def test_only_several_ranks_of_a_tree_that_never_ran_them_on_a_cpu(tmp_path, conftest, world_size, outcome):
    write(tmp_path, {"tests/conftest.py": conftest, "tests/alexnet_model.py": ""})
    frame = Frame(str(tmp_path / "tests/alexnet_model.py"), 1, "train", "with fork_rng():")
    case = Case("test", outcome="failed", rank_errors=(ChildError("0", MESSAGE, "", [frame], world_size),))
    excuse_gpu_assumption(case, tmp_path)
    assert case.outcome == outcome
