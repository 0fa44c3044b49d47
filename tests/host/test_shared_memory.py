import os

from support.repositories import write

from dsci.host import shared_memory
from dsci.host.shared_memory import own_share


def test_two_runs_share_no_name_and_remove_only_their_own(tmp_path):
    def buffer(variables, worker):
        port = 29500 + 1000 * worker + int(variables["DSCI_PORT_OFFSET"])
        return f"deepspeed_allreduce_buffer_{os.getuid()}_127.0.0.1_{port}_1"

    def leave(variables):
        names = {buffer(variables, 0), buffer(variables, 7), f"sem.{variables['DSCI_SEMAPHORE_PREFIX']}mp-x"}
        write(tmp_path, dict.fromkeys(names, ""))
        return names

    by_hand = leave({"DSCI_PORT_OFFSET": 0, "DSCI_SEMAPHORE_PREFIX": ""})
    with own_share(tmp_path) as first:
        of_first = leave(first)
        with own_share(tmp_path) as second:
            of_second = leave(second)
        left = set(os.listdir(tmp_path))
        assert of_first <= left and not of_second & (left | by_hand)
    assert set(os.listdir(tmp_path)) == by_hand
    # Another program's, on a port of the first's. They would be the first's own only beside its lease.
    leave(first)
    with own_share(tmp_path) as third, own_share(tmp_path / "absent") as none:
        assert third != first and not none
    assert of_first <= set(os.listdir(tmp_path))


def test_what_a_killed_run_left_is_removed_and_a_container_gets_other_ports(tmp_path, monkeypatch):
    # Beyond the offsets of real runs, which other tests start meanwhile.
    monkeypatch.setattr(shared_memory, "_OFFSETS", (40, 60))
    host, container = tmp_path / "host", tmp_path / "container"
    container.mkdir()
    write(host, {f"dsci-{os.getuid()}-40-lease": "", f"sem.dsci-{os.getuid()}-40-mp-x": ""})
    with own_share(host) as first, own_share(container) as second:
        assert (first["DSCI_PORT_OFFSET"], second["DSCI_PORT_OFFSET"]) == ("40", "60")
        assert not list(host.glob("sem.*"))
