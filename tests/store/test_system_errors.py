"""No error of the system reaches the user as a bare number."""

import errno
import os
import subprocess
import sys

import pytest

from dsci.host.files import remove
from dsci.model.errors import Cause, Failure
from dsci.store.home import Home, in_use
from dsci.store.system_errors import explain_causes, explain_system_error


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("DSCI_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "home/uv"))
    return Home.locate()


def refuse(number):
    def call(*_, **__):
        raise OSError(number, os.strerror(number))

    return call


def test_every_error_comes_with_a_place_and_a_cure(home, tmp_path):
    places = {
        "home/runs/a": "DSCI_HOME",
        "home/uv/a": "UV_CACHE_DIR",
        "ours/a": "checkout",
        None: "DSCI_HOME",
    }
    for number in errno.errorcode:
        for name, setting in places.items():
            path = name and str(tmp_path / name)
            cause = explain_system_error(OSError(number, os.strerror(number), path), tmp_path / "ours").cause
            said = f"{cause.message} {cause.detail}"
            assert "Errno" not in said and os.strerror(number) in said and (path or "") in said
            assert cause.cure and (setting in said or "ulimit" in cause.cure or number == errno.ENFILE)


@pytest.mark.parametrize(
    ("call", "words"), [("fcntl.flock", "without locks"), ("os.symlink", "symbolic links")]
)
def test_a_file_system_that_lacks_what_a_run_needs_is_found_by_trying(
    home, tmp_path, monkeypatch, call, words
):
    monkeypatch.setattr(call, refuse(errno.ENOSYS))
    with pytest.raises(Failure, match=f"DSCI_HOME .*{words}.*\nSet DSCI_HOME"):
        home.check()
    assert not list(tmp_path.iterdir())


def test_a_lock_that_fails_names_the_home(home, monkeypatch):
    monkeypatch.setattr("fcntl.flock", refuse(errno.ENOLCK))
    with pytest.raises(OSError) as raised, in_use(home.runs / "one"):
        pass
    assert ".locks/one.use: No locks available. It is in DSCI_HOME" in str(explain_system_error(raised.value))


def test_a_home_below_one_that_cannot_be_made_is_named(monkeypatch):
    for name in ("DSCI_HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", "/proc/nobody")
    with pytest.raises(Failure, match=r"DSCI_HOME \(/proc/nobody/.cache/dsci\) .*/proc.*\nSet DSCI_HOME"):
        Home.locate().check()


def test_a_command_that_ran_out_of_room_loses_its_cure_to_the_disks(home):
    ordinary = [Cause("Installing failed.", "Fill a wheelhouse.", detail="no such package")]
    assert not explain_causes(ordinary) and ordinary[0].cure
    words = f"cannot write {home.root}/uv/a: Disk quota exceeded (os error 122)"
    causes = [Cause("Installing failed.", "Fill a wheelhouse.", detail=words)]
    assert explain_causes(causes) and "no room left in UV_CACHE_DIR" in causes[0].message
    assert causes[1] == Cause("Installing failed.", detail=words)


@pytest.mark.parametrize(
    ("words", "cure"),
    [
        ('error: Read-only file system (os error 30) at path "{}/uv/a"', "UV_CACHE_DIR"),
        ("PermissionError: [Errno 13] Permission denied: '{}/workspaces/a'", "DSCI_HOME"),
        ("was killed by signal 25 (File size limit exceeded)", "ulimit -f"),
        ("error: Too many open files (os error 24)", "ulimit -n"),
        ("FileNotFoundError: [Errno 2] No such file or directory: '{}/workspaces/a.py'", ""),
    ],
)
def test_a_system_error_in_a_commands_output_gets_its_cure(home, words, cure):
    cause = Cause("Installing failed.", detail=f"Resolved.\n{words.format(home.root)}")
    assert not explain_causes([cause]) and cure in cause.cure and bool(cure) == bool(cause.cure)


def test_dsci_home_is_not_blamed_for_a_full_output_or_a_deleted_folder(home, tmp_path, monkeypatch):
    assert "no room left in" not in str(explain_system_error(OSError(errno.ENOSPC, "No space")))
    (tmp_path / "gone").mkdir()
    monkeypatch.chdir(tmp_path / "gone")
    (tmp_path / "gone").rmdir()
    with pytest.raises(OSError) as raised:
        os.getcwd()
    assert "current folder has been deleted" in str(explain_system_error(raised.value))


def test_a_file_that_cannot_be_deleted_is_named_with_its_folder(tmp_path, monkeypatch):
    (tmp_path / "a/b").mkdir(parents=True)
    (tmp_path / "a/b/c").touch()

    def unlink(name, **_):
        raise OSError(errno.EIO, "Input/output error", os.fspath(name))

    with monkeypatch.context() as patched, pytest.raises(OSError, match=str(tmp_path / "a/b/c")):
        patched.setattr("os.unlink", unlink)
        patched.setattr("pathlib.Path.unlink", unlink)
        remove(tmp_path / "a")


def test_folders_that_permissions_close_stop_neither_deleting_nor_a_task(tmp_path):
    for name, mode in (("litter/inner", 0o500), ("home", 0)):
        (tmp_path / name / "a").mkdir(parents=True)
        (tmp_path / name).chmod(mode)
    script = (
        "import pathlib, dsci.cli, dsci.host.files as files; "
        "files.remove(pathlib.Path('litter')); dsci.cli.main()"
    )
    as_a_user = [] if os.getuid() else ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]
    variables = {**os.environ, "HOME": str(tmp_path / "home")}
    command = [*as_a_user, sys.executable, "-c", script, "doctor", "--help"]
    subprocess.run(command, cwd=tmp_path, env=variables, check=True, capture_output=True)
    assert not (tmp_path / "litter").exists()
