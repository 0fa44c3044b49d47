import os
import sys

import pytest
from packaging.specifiers import SpecifierSet

from dsci.catalog import find_job

# Makes the folders that the script expects, with the Python that the test chose.
UV = """#!/bin/bash
[[ $1 == venv ]] || exit 0
echo "$*" >>"$RUNNER_TEMP/venvs"
mkdir -p "$RUNNER_TEMP/dsci-driver/bin"
ln -sf "$FOUND_PYTHON" "$RUNNER_TEMP/dsci-driver/bin/python"
"""


@pytest.fixture
def set_up(run, project, tmp_path):
    """Run driver.sh with a uv that installs nothing, and give the variables of the later steps."""
    (tmp_path / "uv").write_text(UV)
    (tmp_path / "uv").chmod(0o755)

    def set_up(**variables):
        runner = {
            "PATH": f"{tmp_path}{os.pathsep}{os.defpath}",
            "GITHUB_WORKSPACE": tmp_path,
            "GITHUB_PATH": tmp_path / "path",
            "GITHUB_ENV": tmp_path / "variables",
            "RUNNER_TEMP": tmp_path,
            "JOB": "precompile_ops",
            "CACHE_DOWNLOADS": "false",
            "FOUND_PYTHON": sys.executable,
        }
        run("bash", project / ".github/actions/dsci-setup/driver.sh", cwd=tmp_path, **runner | variables)
        return dict(line.split("=", 1) for line in (tmp_path / "variables").read_text().splitlines())

    return set_up


def test_the_remote_cache_reaches_the_job_as_one_line(set_up):
    assert set_up(REMOTE_CACHE="http://a\nhttp://b")["DSCI_REMOTE_CACHE"] == "http://a http://b"


def test_a_repository_without_a_remote_cache_leaves_the_runners_own(set_up):
    assert "DSCI_REMOTE_CACHE" not in set_up(REMOTE_CACHE="")


@pytest.mark.parametrize("has_headers", [True, False])
def test_a_python_without_headers_gives_way_to_one_of_uvs(set_up, tmp_path, has_headers):
    python = tmp_path / "python"
    python.write_text(f"#!/bin/sh\necho '{tmp_path}'\n")
    python.chmod(0o755)
    set_up(FOUND_PYTHON=sys.executable if has_headers else python)
    assert ("--managed-python" in (tmp_path / "venvs").read_text()) != has_headers


def test_jobs_get_only_a_python_that_deepspeed_tests(set_up, tmp_path):
    set_up()
    arguments = (tmp_path / "venvs").read_text().split()
    allowed = SpecifierSet(arguments[arguments.index("--python") + 1])
    pythons = tuple(f"3.{minor}" for minor in range(8, 20) if f"3.{minor}.5" in allowed)
    assert pythons == find_job("python_install").python_matrix
