"""A model that cannot be downloaded hides no other failure of its test."""

import pytest

from dsci.engine.actions.testing.excuses import skip_missing_model
from dsci.model.case import Case, ChildError

NO_HUB = "OSError: We couldn't connect to 'https://hub.invalid'"
LOST_PEER = "RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer"


@pytest.mark.parametrize(
    ("second_rank", "rank_died", "outcome"),
    [
        (NO_HUB, False, "skipped"),
        (LOST_PEER, False, "skipped"),
        (LOST_PEER, True, "failed"),
        ("NameError: name 'engine' is not defined", False, "failed"),
    ],
)
def test_every_rank_must_have_stopped_for_the_model(second_rank, rank_died, outcome):
    errors = (ChildError("0", NO_HUB, "", [], 2), ChildError("1", second_rank, "", [], 2))
    case = Case("test", outcome="failed", message=NO_HUB, rank_errors=errors, rank_died=rank_died)
    skip_missing_model(case)
    assert case.outcome == outcome
