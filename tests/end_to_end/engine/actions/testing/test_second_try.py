"""A failed test fails the job. Its second try only explains."""

import pytest
from support.repositories import write
from support.verdicts import PLAIN, edited_job, outcomes, paste

POLLUTION = """
    import deepspeed, pytest
    @pytest.mark.parametrize("number", range(8))
    def test_sets(number):
        deepspeed.LEFT_OVER = number
    @pytest.mark.parametrize("number", range(2))
    def test_unset(number):
        assert not hasattr(deepspeed, "LEFT_OVER")
"""


def flaky_test(mark):
    return f"""
        import pathlib
        def test_flaky():
            mark = pathlib.Path({str(mark)!r})
            assert mark.exists() or mark.touch()
    """


@pytest.mark.parametrize("arguments", [[], ["-n", "2"]])
def test_a_failure_that_depends_on_the_order_is_red_and_its_command_repeats_it(rig, checkout, arguments):
    write(checkout, {"tests/unit/test_order.py": POLLUTION})
    first = rig.run(*PLAIN, "--", "--randomly-dont-reorganize", *arguments).red()
    assert "test_unset[1] (passes alone)" in first.output
    again = paste(rig, rig.report()["commands"]["repeat_failed"]).red()
    replayed = outcomes(again, "plain")
    assert {"test_unset[0]": "failed", "test_unset[1]": "failed"}.items() <= replayed.items()
    assert replayed.items() <= outcomes(first, "plain").items()

    write(checkout, {"tests/unit/test_order.py": POLLUTION.replace("test_sets", "test_renamed")})
    assert "did not run" in rig.run(*PLAIN, "--replay", first.folder).red().cause["message"]


def test_a_plain_failure_fails_again(rig, checkout):
    write(checkout, {"tests/unit/test_bad.py": "def test_bad():\n    assert 0\n"})
    assert "test_bad (fails again)" in rig.run(*PLAIN, "--accept-flaky").red().output


def test_a_flaky_test_is_red_unless_accepted_and_then_it_is_named(rig, checkout, tmp_path):
    write(checkout, {"tests/unit/test_flaky.py": flaky_test(tmp_path / "mark")})
    assert rig.run(*PLAIN).red().phases["plain"]["tests"] == {
        "passed": 1,
        "failed": 1,
        "skipped": 0,
        "flaky": 0,
    }
    (tmp_path / "mark").unlink()
    result = rig.run(*PLAIN, "--accept-flaky", GITHUB_ACTIONS="true").green()
    assert result.phases["plain"]["tests"] == {"passed": 2, "failed": 0, "skipped": 0, "flaky": 1}
    summary = result.output.partition("PASSED: mini_tests")[2].splitlines()
    named = [line for line in summary if "unit/test_flaky.py::test_flaky" in line]
    assert [line.startswith("::warning") for line in named] == [False, True]


def test_a_job_can_accept_flaky_tests(rig, checkout, tmp_path):
    job = edited_job(rig, tmp_path / "jobs", {"    phases=(": "    accept_flaky=True,\n    phases=("})
    write(checkout, {"tests/unit/test_flaky.py": flaky_test(tmp_path / "mark")})
    assert rig.run(*PLAIN, **job).green().phases["plain"]["tests"]["flaky"] == 1


def test_a_folder_with_nothing_to_replay_is_refused(rig, tmp_path):
    assert (
        "no failed tests of the phase plain" in rig.run(*PLAIN, "--replay", tmp_path).red().cause["message"]
    )
