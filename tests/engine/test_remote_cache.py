import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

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
