from support.repositories import write

PLAIN = ("mini_tests", "--phase", "plain")
MANY = "import pytest\n@pytest.mark.parametrize('n', range(200))\ndef test_n(n):\n    {}\n"


def test_a_job_leads_with_its_loss_until_it_is_accepted(fresh, checkout):
    write(checkout, {"tests/unit/test_many.py": MANY.format("assert n < 200")})
    fresh.run(*PLAIN).green()
    write(checkout, {"tests/unit/test_many.py": MANY.format("pytest.skip('no library')")})
    for _ in range(2):
        output = fresh.run(*PLAIN, GITHUB_ACTIONS="true").green().output
        after_verdict = output.partition("PASSED: mini_tests")[2].splitlines()[1]
        assert after_verdict == "Lost 200 tests that passed before: 200 skipped."
        assert "::warning title=mini_tests%3A lost tests::Lost 200" in output
    accepted = fresh.run(*PLAIN, "--accept-loss").green()
    assert "Accepted the loss of 200" in accepted.output and "--accept-loss" not in accepted.record["repeat"]
    assert "passed before" not in fresh.run(*PLAIN).green().output
