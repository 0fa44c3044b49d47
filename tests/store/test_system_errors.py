"""No error of the system reaches the user as a bare number."""

import errno
import os

import pytest

from dsci.model.errors import Cause, Failure
from dsci.store.home import Home, in_use
from dsci.store.system_errors import explain_system_error, put_full_disk_first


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
    assert not put_full_disk_first(ordinary) and ordinary[0].cure
    words = f"cannot write {home.root}/uv/a: Disk quota exceeded (os error 122)"
    causes = [Cause("Installing failed.", "Fill a wheelhouse.", detail=words)]
    assert put_full_disk_first(causes) and "no room left in UV_CACHE_DIR" in causes[0].message
    assert causes[1] == Cause("Installing failed.", detail=words)
