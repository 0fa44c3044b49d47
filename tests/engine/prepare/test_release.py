import shutil
from pathlib import Path

import pytest
from support.repositories import write

from dsci.commands.run_jobs import plan_job
from dsci.engine.core.log import Log
from dsci.engine.core.shell import open_shell
from dsci.engine.prepare.sources.files import NeedsNetwork
from dsci.engine.prepare.sources.release import obtain_sdist, unpacked_release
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


def test_an_unchecked_release_serves_only_runs_with_that_very_file(tmp_path, monkeypatch):
    monkeypatch.setenv("DSCI_HOME", str(tmp_path / "home"))

    def unpacked(*options):
        plan = plan_job(Project.find(tmp_path), "precompile_ops", ["--offline", *options])
        with open_shell(Log(Path("/")), offline=True) as shell:
            return (unpacked_release(plan, shell, "7.0.0") / "setup.py").read_text()

    for content in ("first", "second"):
        write(tmp_path, {"tree/deepspeed-7.0.0/setup.py": content})
        shutil.make_archive(tmp_path / "carried/deepspeed-7.0.0", "gztar", tmp_path / "tree")
        assert unpacked("--wheelhouse", str(tmp_path / "carried")) == content
    with pytest.raises(NeedsNetwork):
        unpacked()
