import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from dsci.engine.core.plan import make_plan
from dsci.maintenance.hook_repositories import uncloned_hook_repositories
from dsci.model.options import Options
from dsci.model.source import Checkout
from dsci.project.project import Project

HOOKS = """
repos:
- {repo: meta, hooks: []}
- {repo: /mirror/yapf, rev: v0.40.0, hooks: []}
- {repo: /mirror/flake8, rev: 5.10, hooks: []}
"""


@pytest.fixture
def plan(tmp_path, monkeypatch):
    monkeypatch.setenv("DSCI_HOME", str(tmp_path / "a home?"))
    project = Project.find(tmp_path)
    plan = make_plan(project.job("formatting"), Options(), tmp_path, project)
    return replace(plan, source=Checkout(tmp_path))


def test_only_hooks_that_pre_commit_lacks_at_their_revision_need_a_server(plan, tmp_path):
    (tmp_path / ".pre-commit-config.yaml").write_text(HOOKS)
    assert uncloned_hook_repositories(plan) == ["/mirror/yapf", "/mirror/flake8"]
    (store := plan.home.data / "pre-commit").mkdir(parents=True)
    with closing(sqlite3.connect(store / "db.db")) as database, database:
        database.execute("CREATE TABLE repos (repo TEXT, ref TEXT, path TEXT)")
        clones = [("/mirror/yapf", "v0.32.0"), ("/mirror/flake8", "5.10")]
        database.executemany("INSERT INTO repos VALUES (?, ?, '')", clones)
    assert uncloned_hook_repositories(plan) == ["/mirror/yapf"]
    assert not uncloned_hook_repositories(replace(plan, job=plan.project.job("dco")))


@pytest.mark.parametrize("text", ["", "repos: [", "repos: 3", "- a", "repos: [{rev: 1}]"])
def test_a_broken_configuration_is_left_for_pre_commit_to_explain(plan, tmp_path, text):
    (tmp_path / ".pre-commit-config.yaml").write_text(text)
    assert not uncloned_hook_repositories(plan)
