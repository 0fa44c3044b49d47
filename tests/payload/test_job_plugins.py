"""The pytest plugins that some jobs add, under a plain pytest."""

import json
import os
import re
import subprocess
import sys

import pytest
from support.repositories import write

from dsci.host.package_data import PAYLOAD

REQUEST = "def pytest_addoption(parser):\n    parser.addoption('--dsci-request')\n"


def outcomes(folder, plugin, files, *arguments):
    write(folder, {"pytest.ini": "[pytest]\nmarkers = world_size", "conftest.py": REQUEST, **files})
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-v",
        "-p",
        "pytest_forked",
        "-p",
        f"dsci_payload.testing.{plugin}",
    ]
    variables = {**os.environ, "PYTHONPATH": str(PAYLOAD), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run([*command, *arguments], cwd=folder, env=variables, capture_output=True, text=True)
    return dict(re.findall(r"::(test_\S+) (PASSED|FAILED|ERROR)", done.stdout))


def test_only_distributed_tests_with_several_ranks_are_kept(tmp_path):
    tests = """
        import pytest
        def test_plain(): ...
        class TestNotDistributed:
            world_size = 2
            def test_other_class(self): ...
        class TestTwo:
            is_dist_test, world_size = True, 2
            def test_by_class(self): ...
            @pytest.mark.world_size(1)
            def test_lowered(self): ...
        class TestUndecided:
            is_dist_test, world_size = True, None
            def test_none(self): ...
        class TestOne:
            is_dist_test, world_size = True, 1
            def test_one(self): ...
            @pytest.mark.world_size([1, 4])
            def test_raised(self): ...
            @pytest.mark.parametrize("world_size", [1, 2])
            def test_parameter(self, world_size): ...
    """
    kept = outcomes(tmp_path, "multi_rank_only", {"test_ranks.py": tests})
    assert list(kept) == ["test_by_class", "test_raised", "test_parameter[2]"]


def test_a_server_that_is_slow_to_exit_is_gone_before_the_next_test(tmp_path):
    tests = """
        import os, subprocess
        def test_serves():
            open("port", "w").close()
            subprocess.Popen("sleep 0.5; rm port", shell=True)
        def test_needs_the_port():
            assert not os.path.exists("port")
    """
    assert list(outcomes(tmp_path, "await_servers", {"test_servers.py": tests}).values()) == ["PASSED"] * 2


@pytest.mark.parametrize(
    ("starter", "blamed"), [("test_b.py", "test_b.py"), ("tests/conftest.py", "the tests")]
)
def test_only_a_test_whose_fork_is_refused_cuda_runs_unforked(tmp_path, starter, blamed):
    files = {
        "request.json": json.dumps({"events": str(tmp_path / "events")}),
        "torch.py": """
            import os
            class cuda:
                owner = None
                is_initialized = lambda: cuda.owner == os.getpid()
                def use():
                    if cuda.owner not in (None, os.getpid()):
                        raise RuntimeError("Cannot re-initialize CUDA in forked subprocess.")
                    cuda.owner = os.getpid()
        """,
        "test_a.py": """
            import os, torch
            PYTEST = os.getpid()
            def test_needs_cuda():
                torch.cuda.use()
            def test_is_wrong():
                torch.cuda.use()
                assert 0
            def test_is_still_forked():
                assert os.getpid() != PYTEST
        """,
        starter: "import torch\ntorch.cuda.use()\n",
    }
    assert outcomes(tmp_path, "cuda_in_forks", files, "--forked", "--dsci-request=request.json") == {
        "test_needs_cuda": "PASSED",
        "test_is_wrong": "FAILED",
        "test_is_still_forked": "PASSED",
    }
    assert f"Importing {blamed} starts CUDA" in (tmp_path / "events").read_text()
