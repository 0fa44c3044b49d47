import psutil
import pytest

from dsci.host.variables import clean_variables


@pytest.mark.parametrize(
    ("name", "value", "missing"),
    [
        ("GLOO_SOCKET_IFNAME", "lo", ""),
        ("GLOO_SOCKET_IFNAME", "lo,gone7", "gone7"),
        ("GLOO_SOCKET_IFNAME", "l", "l"),
        ("NCCL_SOCKET_IFNAME", "gone,l", ""),
        ("NCCL_SOCKET_IFNAME", "^gone", ""),
        ("NCCL_SOCKET_IFNAME", "=gone7", "=gone7"),
    ],
)
def test_a_variable_that_names_a_missing_interface_is_named_and_left_out(name, value, missing):
    kept, stray = clean_variables({name: value})
    assert (name in kept) == (not missing)
    assert stray == ([f"{name} (this machine has no interface {missing} with an address)"] if missing else [])


def test_an_interface_without_an_address_counts_as_missing(monkeypatch):
    only_hardware = [one for one in psutil.net_if_addrs()["lo"] if one.family == psutil.AF_LINK]
    monkeypatch.setattr(psutil, "net_if_addrs", lambda: {"lo": only_hardware})
    assert "GLOO_SOCKET_IFNAME" not in clean_variables({"GLOO_SOCKET_IFNAME": "lo"})[0]


def test_a_user_id_without_an_account_gets_a_name(monkeypatch):
    for name in ("LOGNAME", "USER", "LNAME", "USERNAME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("os.getuid", lambda: 54321)
    assert clean_variables({})[0]["USER"] == "user54321"
    assert "USER" not in clean_variables({"LOGNAME": "me"})[0]
