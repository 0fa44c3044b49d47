from pathlib import Path

import pytest
from support.repositories import write

from dsci.commands.run_jobs import plan_job
from dsci.engine.core.log import Log
from dsci.engine.core.shell import open_shell
from dsci.engine.prepare.sources.files import NeedsNetwork
from dsci.engine.prepare.sources.release import obtain_sdist
from dsci.project.project import Project


def test_a_release_without_a_pinned_hash_comes_from_the_wheelhouse_offline(tmp_path, monkeypatch):
    monkeypatch.setenv("DSCI_HOME", str(tmp_path / "home"))
    write(tmp_path, {"carried/deepspeed-7.0.0.tar.gz": "content"})
    options = ["--offline", "--wheelhouse", str(tmp_path / "carried")]
    plan = plan_job(Project.find(tmp_path), "precompile_ops", options)
    with open_shell(Log(Path("/")), offline=True) as shell:
        assert obtain_sdist(plan, shell, "7.0.0").read_text() == "content"
        assert "not checked" in shell.log.findings.notes[0]
        with pytest.raises(NeedsNetwork):
            obtain_sdist(plan, shell, "7.0.1")
