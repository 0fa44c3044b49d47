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
