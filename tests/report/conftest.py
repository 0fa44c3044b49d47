import os
import subprocess
import sys
from datetime import timedelta

import pytest
from support.store import Store


@pytest.fixture
def other_store(store, tmp_path):
    """A second machine, a month later."""
    other = Store(tmp_path / "other")
    other.clock += timedelta(days=30)
    return other


@pytest.fixture
def real_pytest(tmp_path):
    """Write files into a project, run pytest there, and give its JUnit file's content."""

    def run(files, *arguments):
        project = tmp_path / "project"
        for name, text in {"pytest.ini": "[pytest]\n", **files}.items():
            (project / name).parent.mkdir(parents=True, exist_ok=True)
            (project / name).write_text(text)
        subprocess.run(
            [sys.executable, "-m", "pytest", "--junitxml=out.xml", "--color=yes", *arguments],
            env={"PATH": os.defpath, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
            cwd=project,
            capture_output=True,
        )
        return (project / "out.xml").read_bytes()

    return run
