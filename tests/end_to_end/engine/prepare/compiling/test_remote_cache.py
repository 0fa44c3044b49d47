import shutil
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.conda import conda_programs
from support.rig import wait_for

REDIS = "8.8.0"
BETA = ("mini_ops", "--ops", "beta")


def test_machines_share_objects_and_survive_the_servers_end(fresh):
    stored = {}

    class Storage(BaseHTTPRequestHandler):
        def do_PUT(self):
            stored[self.path] = self.rfile.read(int(self.headers["Content-Length"]))
            self.do_HEAD()

        def do_HEAD(self):
            self.send_response(200 if self.path in stored else 404)
            self.send_header("Content-Length", str(len(stored.get(self.path, b"")) * (self.command != "PUT")))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(stored.get(self.path, b""))

    with ThreadingHTTPServer(("127.0.0.1", 0), Storage) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()

        def on_a_new_machine(**variables):
            shutil.rmtree(fresh.home / "compiler-cache", ignore_errors=True)
            address = f"http://127.0.0.1:{server.server_port}/cache"
            return fresh.run(*BETA, DSCI_REMOTE_CACHE=address, **variables).green().compiled

        assert on_a_new_machine(GITHUB_EVENT_NAME="pull_request") == ["beta.cpp"] and not stored
        assert on_a_new_machine() == ["beta.cpp"] and stored
        assert on_a_new_machine(GITHUB_EVENT_NAME="pull_request") == []
        server.shutdown()
    assert on_a_new_machine() == ["beta.cpp"]


@pytest.fixture
def redis(tmp_path):
    """A real server with a password, and a user who may only read. Gives its port, and its number of keys."""
    programs = conda_programs({"redis-server": REDIS})
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    users = ["--requirepass", "s3cretword", "--user", "reader", "on", ">reading", "~*", "+@read"]
    command = [programs / "redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", *users]

    def keys():
        ask = [programs / "redis-cli", "-p", port, "-a", "s3cretword", "dbsize"]
        return subprocess.run(ask, capture_output=True, text=True).stdout.strip()

    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as server:
        wait_for(keys)
        yield port, keys
        server.kill()


def test_machines_share_objects_through_redis(fresh, redis):
    port, keys = redis
    writer, reader = (f"redis://{user}@127.0.0.1:{port}" for user in ("s3cretword", "reader:reading"))

    def on_a_new_machine(address, **variables):
        shutil.rmtree(fresh.home / "compiler-cache", ignore_errors=True)
        result = fresh.run(*BETA, DSCI_REMOTE_CACHE=address, **variables).green()
        assert "beta: 105" in result.output and "s3cret" not in result.output
        return result.compiled

    assert on_a_new_machine(f"{writer} {writer}/1", GITHUB_EVENT_NAME="merge_group") and keys() == "0"
    assert (
        fresh.run(*BETA, DSCI_REMOTE_CACHE=writer, GITHUB_EVENT_NAME="pull_request").green() and keys() == "0"
    )
    assert fresh.run(*BETA, DSCI_REMOTE_CACHE=writer).green().compiled == [] and keys() != "0"
    assert on_a_new_machine(reader, GITHUB_EVENT_NAME="pull_request") == []


def test_a_server_that_stalls_is_asked_only_once(rig):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"http://127.0.0.1:{silent.getsockname()[1]}/ @operation-timeout=3500"
        assert "does without it" in rig.run(*BETA, DSCI_REMOTE_CACHE=address).green().notes


@pytest.mark.parametrize(
    "settings",
    [
        {"DSCI_REMOTE_CACHE": "http://me:s3cret/word@127.0.0.1:9/ @bearer-token=s3crettoken"},
        {"DSCI_CCACHE_SIZE": "lots"},
    ],
)
def test_a_setting_that_ccache_refuses_is_not_blamed_on_a_source(rig, settings):
    result = rig.run(*BETA, **settings).red()
    assert f"ccache refuses {next(iter(settings))}" in result.cause["message"]
    assert "s3cret" not in result.output
