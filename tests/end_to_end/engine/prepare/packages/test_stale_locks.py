import shutil

import pytest


@pytest.fixture
def stacks(fresh, tmp_path):
    pins = shutil.copytree(fresh.variables["DSCI_REQUIREMENTS"], tmp_path / "pins")
    fresh.variables = {**fresh.variables, "DSCI_REQUIREMENTS": pins}
    return pins / "stacks"


def dry_run(rig):
    return rig.run("mini_ops", "--dry-run")


def test_a_lock_that_does_not_list_its_input_is_refused_when_it_falls_short(fresh, stacks):
    (stacks / "mini.in").write_text("deepspeed==0.20.3\nSetupTools>1\ncolorama ; sys_platform == 'win32'\n")
    assert dry_run(fresh).status == 0
    (stacks / "mini.in").write_text("setuptools<1\ntransformers==4.51.3\n")
    for result in (dry_run(fresh), fresh.run("mini_ops").red()):
        assert result.status == 1
        for part in (
            "is stale",
            "setuptools<1, and the lock has",
            "4.51.3, which the lock lacks",
            "dsci lock",
        ):
            assert part in result.output
    assert not list(fresh.home.glob("workspaces/*/venv"))


def test_invoke_lock_makes_a_removal_show_and_cures_it(fresh, stacks, shared):
    def lock():
        settings = {"UV_FIND_LINKS": shared / "wheelhouse", "UV_DEFAULT_INDEX": stacks.as_uri()}
        done = fresh.dsci("lock", "--job", "mini_ops", "--keep", **settings)
        assert done.returncode == 0, done.stderr

    (stacks / "mini.in").write_text("demanding\nnewcomer\n")
    lock()
    (stacks / "mini.in").write_text("demanding\n")
    refused = dry_run(fresh)
    assert refused.status == 1 and "mini.in no longer has newcomer" in refused.output
    lock()
    assert dry_run(fresh).status == 0 and "newcomer" not in (stacks / "mini.txt").read_text()
