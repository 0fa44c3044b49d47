"""Added to accelerate's tests/deepspeed, for the commits from before its release 1.16.

They ask for a warm-up of no steps. DeepSpeed used to round that up, and has refused it since July 2026.
accelerate 1.16 asks for one step instead, and so does this file. It changes nothing for a later commit.
"""

from collections.abc import Iterator
from importlib.metadata import version
from typing import Any
from unittest import mock

import pytest
from packaging.version import Version


@pytest.fixture(autouse=True)
def warm_up_for_one_step() -> Iterator[None]:
    import deepspeed

    initialize = deepspeed.initialize

    def with_one_step(**arguments: Any) -> Any:
        schedule = arguments["config_params"].get("scheduler", {}).get("params", {})
        if schedule.get("warmup_num_steps") == 0:
            schedule["warmup_num_steps"] = 1
        return initialize(**arguments)

    is_affected = Version(version("accelerate")) < Version("1.16")
    with mock.patch.object(deepspeed, "initialize", with_one_step if is_affected else initialize):
        yield
