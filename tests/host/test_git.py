"""Questions to a real repository, and the one rule for the base branch."""

import pytest
from support.repositories import commit, git

from dsci.host.git import Git
from dsci.model.errors import Failure


@pytest.mark.parametrize(
    ("refs", "base"),
    [
        ("remotes/origin/master remotes/upstream/master heads/master", "upstream/master"),
        ("remotes/origin/HEAD remotes/origin/master heads/master", "origin/master"),
        ("remotes/origin/main remotes/upstream/main", "upstream/main"),
        ("remotes/origin/HEAD remotes/origin/main", "origin/HEAD"),
        ("heads/master tags/upstream/master", "master"),
        ("", "main"),
    ],
)
def test_the_base_is_upstreams_before_the_forks_and_the_current_branch_last(tmp_path, refs, base):
    head = commit(tmp_path)
    for ref in refs.split():
        git(tmp_path, "update-ref", f"refs/{ref}", head)
    assert Git(tmp_path).base_branch() == base


def test_a_stale_origin_does_not_make_upstreams_commits_part_of_the_change(tmp_path):
    git(tmp_path, "update-ref", "refs/remotes/origin/master", commit(tmp_path, {"old.py": ""}))
    git(tmp_path, "update-ref", "refs/remotes/upstream/master", commit(tmp_path, {"theirs.py": ""}))
    commit(tmp_path, {"mine.py": ""})
    repository = Git(tmp_path)
    assert repository.changed_files(repository.base_branch()) == ["mine.py"]


def test_what_is_missing_is_named(tmp_path):
    repository = Git(tmp_path)
    with pytest.raises(Failure, match="not a git repository"):
        repository.commit_of("HEAD")
    commit(tmp_path)
    git(tmp_path, "branch", "--move", "topic")
    with pytest.raises(Failure, match=r"none of upstream/master.*\nName the base with --base REF"):
        repository.base_branch()
    with pytest.raises(Failure, match="no commit '--all'"):
        repository.commit_of("--all")


def test_the_first_releases_functions_give_the_same_answers(tmp_path):
    from dsci.github import git as released

    first, second = commit(tmp_path), commit(tmp_path, {"new.py": ""})
    assert released.commit_of(tmp_path, "HEAD") == released.ask_git(tmp_path, "rev-parse", "HEAD") == second
    assert released.default_base(tmp_path) == "main"
    assert released.changed_files(tmp_path, first) == ["new.py"]
    assert not released.has_uncommitted_changes(tmp_path)
