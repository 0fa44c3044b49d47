import shutil

import pytest


@pytest.fixture
def set_up(run, project, tmp_path):
    """Run the script on a machine that has git and no package manager."""
    programs = tmp_path / "programs"
    programs.mkdir()
    (programs / "git").symlink_to(shutil.which("git"))

    def set_up(workspace, packages, status=0, **variables):
        outputs = tmp_path / "outputs"
        outputs.write_text("")
        script = project / ".github/actions/dsci-setup/system.sh"
        variables |= {"GITHUB_WORKSPACE": workspace, "GITHUB_OUTPUT": outputs, "PACKAGES": packages}
        printed = run(shutil.which("bash"), script, cwd=workspace, status=status, PATH=programs, **variables)
        return outputs.read_text(), printed

    return set_up


def test_an_archive_is_told_from_a_clone(set_up, checkout, tmp_path):
    assert set_up(checkout.path, "git  ")[0] == "cloned=true\n"
    assert set_up(tmp_path, "git  ")[0] == ""


def test_what_cannot_be_installed_is_named(set_up, tmp_path):
    assert "lacks g++ pdsh, and has no apt-get" in set_up(tmp_path, "git g++ pdsh", status=1)[1]


@pytest.mark.parametrize(("home", "found"), [("github/home", True), ("runner", False)])
def test_in_a_container_bash_still_reads_the_images_profile(set_up, run, tmp_path, home, found):
    own, home, getent = tmp_path / "own home", tmp_path / home, tmp_path / "programs/getent"
    own.mkdir()
    home.mkdir(parents=True)
    (own / ".bashrc").write_text("export ASCEND_HOME_PATH=/from-the-image\n")
    getent.write_text(f"#!/bin/sh\necho 'root:x:0:0::{own}:/bin/bash'\n")
    getent.chmod(0o755)
    set_up(tmp_path, "git", HOME=home)
    # In a session of its own, an interactive bash leaves the terminal of these tests alone.
    printed = run("setsid", "--wait", "bash", "-ic", "printenv", cwd=tmp_path, HOME=home)
    assert ("ASCEND_HOME_PATH=/from-the-image" in printed) == found
