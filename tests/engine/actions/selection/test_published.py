import gzip
import os
import socket
from types import SimpleNamespace

import pytest
from support.repositories import commit, git

from dsci.engine.actions.selection.published import PublishedMaps, commit_in, fetch_newest
from dsci.engine.actions.selection.use_map import (
    MappedTest,
    NoChoice,
    Origin,
    StartUp,
    UseMap,
    decode_map,
    encode_map,
)
from dsci.engine.core.log import Log
from dsci.engine.core.shell import open_shell
from dsci.host.git import Git
from dsci.model.record import Identity
from dsci.store.home import Home

A_TEST = MappedTest("unit", "test_a.py::test_a", "tests/test_a.py", "passed", 1.0)


def map_at(commit_id, job="job", edited=(), **fields):
    return UseMap(Origin(Identity(job, "current"), "", commit_id, edited), **{"tests": [A_TEST], **fields})


@pytest.fixture
def published(tmp_path):
    commit(tmp_path / "remote")
    with open_shell(Log(tmp_path)) as shell:
        yield PublishedMaps(shell, str(tmp_path / "remote"), "job")


def test_a_repository_keeps_the_newest_maps_and_a_clone_gets_none_of_them(published, tmp_path):
    commits = [f"{number:040x}" for number in range(16, 0, -1)]
    for one in commits:
        published.publish(map_at(one))
    names = published.names()
    assert list(map(commit_in, names)) == commits[:-15:-1]
    assert published.fetch(names[0]) == map_at(commits[-1])
    git(tmp_path, "clone", "-q", published.url, "clone")
    assert "dsci" not in git(tmp_path / "clone", "for-each-ref")


def test_a_silent_remote_is_not_asked_again_at_once(published, tmp_path, monkeypatch):
    monkeypatch.setattr("dsci.engine.actions.selection.published._SECONDS_TO_LIST", 0.3)
    workflow = SimpleNamespace(has_use_map=False)
    plan = SimpleNamespace(home=Home(tmp_path / "home"), job=SimpleNamespace(name="job", workflow=workflow))
    checkout, shell = Git(tmp_path / "remote"), published.shell.with_variables({"no_proxy": "*"})
    with socket.create_server(("127.0.0.1", 0)) as silent:
        git(checkout.folder, "remote", "add", "origin", f"http://127.0.0.1:{silent.getsockname()[1]}/a.git")
        assert "took over 0.3 s" in fetch_newest(plan, shell, checkout, "HEAD")
        assert "is asked again after 10 min" in fetch_newest(plan, shell, checkout, "HEAD")
        os.utime(next(plan.home.maps.glob("silent-*")), (0, 0))
        assert "took over 0.3 s" in fetch_newest(plan, shell, checkout, "HEAD")


def test_a_map_under_another_name_is_refused(published):
    published.publish(map_at("a" * 40, job="other"))
    with pytest.raises(NoChoice, match="another job or commit"):
        published.fetch(published.names()[0])


@pytest.mark.parametrize("server_filters", ["true", "false"])
def test_a_file_that_is_too_large_is_refused(published, tmp_path, server_filters):
    git(tmp_path / "remote", "config", "uploadpack.allowFilter", server_filters)
    remote, name = tmp_path / "remote", f"20270101T000000.000000Z-{'a' * 40}"
    with (remote / "use.json.gz").open("wb") as file:
        os.truncate(file.fileno(), 33 << 20)
    git(remote, "update-ref", f"refs/dsci/maps/job/{name}", commit(remote))
    with pytest.raises(NoChoice, match="larger than 32 MiB"):
        published.fetch(name)
    published.publish(map_at("b" * 40))
    assert published.fetch(next(one for one in published.names() if one != name)) == map_at("b" * 40)


def test_a_map_that_unpacks_to_too_much_is_refused():
    with pytest.raises(NoChoice, match="256 MiB unpacked"):
        decode_map(gzip.compress(bytes(1 << 20)) * 300, "a ref")


@pytest.mark.parametrize(
    "use",
    [
        map_at("--output=x"),
        map_at("a", job="../x"),
        map_at("a", edited=("../../secret",)),
        map_at("a", start_ups={"key": StartUp("unit", ["-pevil"], [], {})}),
        map_at("a", start_ups={"key": StartUp("unit", ["/"], [], {})}),
        map_at("a", tests=[MappedTest("unit", "a", "a.py", "passed", -1.0)]),
    ],
)
def test_a_map_cannot_give_options_or_paths_outside_the_project(use):
    with pytest.raises(NoChoice, match="is damaged"):
        decode_map(encode_map(use), "a ref")
