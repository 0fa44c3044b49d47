"""A run tests the checkout's files, and says so when git hides some."""

import shutil

import pytest
from support.repositories import commit, git, write

PLAIN = ("mini_tests", "--phase", "plain")
FAILING = "def test_new():\n    assert 0\n"


def copied(rig):
    """A whole job that stops, for want of packages, once its sources are copied."""
    empty = rig.cwd.parent / "empty"
    empty.mkdir(exist_ok=True)
    result = rig.run("mini_ops", "--wheelhouse", empty, UV_CACHE_DIR=empty / "cache").red()
    assert result.cause["step"] == "environment", result.output
    return result


def test_an_untracked_failing_test_fails_with_dsci_home_above_the_checkout(fresh, checkout):
    fresh.home = checkout.parent
    write(checkout, {"tests/unit/test_new.py": FAILING})
    assert fresh.run(*PLAIN).red().phases["plain"]["tests"]["failed"] == 1


@pytest.mark.parametrize(("home", "with_git"), [(".", True), (".", False), ("tests", True), ("a b[1]", True)])
def test_only_the_state_is_left_out_of_a_checkout_that_holds_dsci_home(fresh, checkout, home, with_git):
    fresh.home = checkout / home
    if with_git:
        assert not copied(fresh).record["revisions"]["deepspeed"]["uncommitted_changes"]
    else:
        shutil.rmtree(checkout / ".git")
    write(checkout, {"tests/unit/test_new.py": FAILING})
    assert copied(fresh).record["revisions"]["deepspeed"]["uncommitted_changes"] == with_git
    (copy,) = fresh.home.glob("workspaces/*/src/deepspeed")
    assert (copy / "tests/unit/test_new.py").exists()
    assert not any((copy / home / name).exists() for name in ("runs", "workspaces", "history", ".locks"))


def test_a_sparse_checkout_makes_the_run_partial(rig, checkout):
    commit(checkout, {"tests/unit/hidden/test_new.py": FAILING})
    git(checkout, "sparse-checkout", "set", "--no-cone", "/*", "!/tests/unit/hidden/")
    index = (checkout / ".git/index").read_bytes()
    result = rig.run("mini_ops").green()
    assert "PASSED: mini_ops (partial run)" in result.output
    assert "Left out by a sparse checkout: tests/unit/hidden/test_new.py." in result.notes
    assert (checkout / ".git/index").read_bytes() == index


def test_flagged_files_and_submodules_count_only_where_they_hide_something(fresh, checkout, tmp_path):
    commit(tmp_path / "inner", {"test_inner.py": FAILING})
    git(checkout, "submodule", "add", (tmp_path / "inner").as_uri(), "tests/one")
    git(checkout, "submodule", "add", (tmp_path / "inner").as_uri(), "tests/two")
    commit(checkout, dict.fromkeys(["tests/a.py", "tests/b é.py"], FAILING))
    git(checkout, "update-index", "--skip-worktree", "tests/a.py", "deepspeed/ops/op_builder")
    git(checkout, "update-index", "--assume-unchanged", "tests/b é.py")
    git(checkout / "tests/two", "update-index", "--assume-unchanged", "test_inner.py")
    record = copied(fresh).record
    assert not record["partial"] and not record["revisions"]["deepspeed"]["uncommitted_changes"]

    (checkout / "tests/a.py").unlink()
    (checkout / "tests/b é.py").write_text("")
    (checkout / "tests/two/test_inner.py").unlink()
    git(checkout, "submodule", "deinit", "tests/one")
    assert git(checkout, "status", "--porcelain") == ""
    result = copied(fresh)
    assert result.record["partial"] and result.record["revisions"]["deepspeed"]["uncommitted_changes"]
    for reason in (
        "Missing and marked skip-worktree: tests/a.py.",
        "Edited and marked assume-unchanged: tests/b é.py.",
        "Missing and marked assume-unchanged: tests/two/test_inner.py.",
        "An uninitialised submodule: tests/one.",
    ):
        assert reason in result.notes
