"""Distributed tests: `--ranks`, and what the report says of a rank's failure."""

import pytest
from support.repositories import write
from support.verdicts import PLAIN, TWO_RANKS, edited_job, outcomes

FAULTS = {
    "deepspeed/utils.py": "def norm(total):\n    return 1 / total\n",
    "tests/unit/test_ranks.py": """
        import pytest
        from deepspeed.utils import norm
        from ranks import Distributed, on_ranks
        def divides(rank):
            norm(0)
        def first_assertion(rank):
            assert rank > 5
        def second_assertion(rank):
            assert rank < 0
        class TestRanks(Distributed):
            @pytest.mark.parametrize("function", [divides, divides, first_assertion, second_assertion])
            def test(self, function):
                on_ranks(function)
        def test_an_expected_failure_is_not_blamed():
            with pytest.raises(ZeroDivisionError):
                on_ranks(divides)
            raise KeyError("its own")
    """,
}


@pytest.mark.parametrize("phase", ["plain", "parallel"])
def test_the_ranks_own_line_leads_and_groups_the_failures(rig, checkout, phase):
    write(checkout, FAULTS)
    result = rig.run("mini_tests", "--phase", phase, *TWO_RANKS).red()
    groups = [
        (one["message"], one["file"], one["line"], len(one["tests"])) for one in rig.report()["failures"]
    ]
    assert groups[0] == ("ZeroDivisionError: division by zero", "deepspeed/utils.py", 2, 2)
    assert sorted(groups[1:]) == [
        ("AssertionError: assert rank < 0", "tests/unit/test_ranks.py", 10, 1),
        ("AssertionError: assert rank > 5", "tests/unit/test_ranks.py", 8, 1),
        ("KeyError: 'its own'", "tests/unit/test_ranks.py", 18, 1),
    ]
    summary = result.output.partition("FAILED: mini_tests")[2]
    assert "Ranks 0, 1 failed" in summary and "return 1 / total" in summary and "pool.py" not in summary


def test_without_ranks_the_summary_counts_the_tests_that_more_would_run(rig, checkout):
    write(checkout, FAULTS)
    result = rig.run(*PLAIN, "--accelerator", "cpu", LOCAL_SIZE=2).green()
    assert "5 more tests would run with --ranks 2" in result.output


def test_a_test_that_needs_a_second_gpu_is_skipped_with_that_reason(rig, checkout, tmp_path):
    tests = 'multi_device_tests=(MultiDeviceTest("test_two"), MultiDeviceTest("test_one", 1))'
    job = edited_job(rig, tmp_path / "jobs", {"retry_limit=3": tests, "Needs,": "Needs, MultiDeviceTest,"})
    write(
        checkout,
        {"tests/unit/test_gpus.py": "def test_two():\n    assert 0\ndef test_one():\n    assert 1\n"},
    )
    result = rig.run(*PLAIN, **job).green()
    assert outcomes(result, "plain") == {"test_plain": "passed", "test_one": "passed", "test_two": "skipped"}
    assert rig.report()["skips"][0]["reason"] == "not enough GPUs are available: 2 required, 1 available"


def test_only_the_very_assumption_of_a_gpu_is_skipped(rig, checkout):
    tests = """
        import ctypes, pytest
        from ranks import Distributed, on_ranks
        from deepspeed.wrapping import wrap
        from unit.torch_like import DDP
        def assumes(rank):
            DDP(device_ids=[rank])
        def fault_before(rank):
            DDP(device_ids=[1 / 0])
        def fault_on_one_rank(rank):
            assert rank == 0
            DDP(device_ids=[rank])
        def crash_on_one_rank(rank):
            ctypes.string_at(0) if rank else DDP(device_ids=[rank])
        def same_error_in_deepspeed(rank):
            wrap(DDP)
        class TestRanks(Distributed):
            @pytest.mark.parametrize("function", [assumes, fault_before, fault_on_one_rank, crash_on_one_rank, same_error_in_deepspeed])
            def test(self, function):
                on_ranks(function)
    """
    # Like torch's, its frames are outside the project.
    torch_like = """
        exec(compile("def DDP(device_ids): raise ValueError('DistributedDataParallel device_ids and "
            "output_device arguments only work with GPU modules')", "/torch/distributed.py", "exec"))
    """
    files = {
        "tests/unit/test_zero_autocast.py": tests,
        "tests/unit/torch_like.py": torch_like,
        "deepspeed/wrapping.py": "def wrap(DDP):\n    DDP(device_ids=[0])\n",
    }
    write(checkout, files)
    result = rig.run("mini_tests", "--phase", "parallel", *TWO_RANKS).red()
    assert result.phases["parallel"]["tests"] == {"passed": 1, "failed": 4, "skipped": 1, "flaky": 0}
    assert outcomes(result, "parallel")["test[assumes]"] == "skipped"
    assert rig.report()["skips"][0]["reason"] == "needs a GPU: it gives DDP device_ids"
    assert "1 test stopped at code that needs a GPU" in result.output
