"""`python loopback_services.py HUB PACKAGES COMMAND...`, as the first process of a new network namespace.

While the command runs, it serves GitHub's API from `HUB/api.json`, and a package index and a conda channel
from the folder PACKAGES.
"""

import fcntl
import json
import re
import socket
import struct
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

PORT = 8000
ADDRESS = f"http://127.0.0.1:{PORT}"
_SIOCSIFFLAGS, _UP_LOOPBACK_RUNNING = 0x8914, 0x49


def answer_api(state, method, path, body):
    """Issues are kept as GitHub keeps them. Of git objects and pull requests, only what was sent is."""
    issues, number = state["issues"], re.match(r"issues/(\d+)", path)
    if (method, path) == ("GET", "issues"):
        return [issue for issue in issues if issue["state"] == "open"]
    if (method, path) == ("POST", "issues"):
        author = {"login": "github-actions[bot]"}
        issues.append(body | {"number": len(issues) + 1, "state": "open", "user": author, "comments": []})
        return issues[-1]
    if number:
        issue = issues[int(number[1]) - 1]
        issue["comments"].append(body["body"]) if path.endswith("/comments") else issue.update(body)
        return issue
    if method == "GET" and (path == "pulls" or "matching-refs" in path):
        return []
    state["sent"][f"{method} {path}"] = body
    return {"sha": "0" * 40, "tree": {"sha": "1" * 40}, "ref": "", "number": 1, "check_runs": []}


def _project_of(wheel):
    return re.sub("[_.]", "-", wheel.name.partition("-")[0]).lower()


def serve(hub, packages):
    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            _, service, rest = unquote(urlsplit(self.path).path).split("/", 2)
            if service == "api":
                state = json.loads((hub / "api.json").read_text())
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "null")
                reply = answer_api(state, self.command, rest.split("/", 3)[3], body)
                (hub / "api.json").write_text(json.dumps(state))
                self.send(json.dumps(reply).encode(), "application/json")
            elif service == "simple":
                wheels = [one for one in packages.glob("*.whl") if _project_of(one) == rest.strip("/")]
                self.send("".join(f'<a href="/files/{one.name}">{one.name}</a>' for one in wheels).encode())
            else:
                self.send((packages / Path(rest).name).read_bytes(), "application/octet-stream")

        do_GET = do_HEAD = do_POST = do_PATCH = answer

        def send(self, content, kind="text/html"):
            self.send_response(200)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(content)))
            self.send_header("Cache-Control", "max-age=86400")
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else content)

        def log_message(self, *arguments):
            """Standard output is the command's."""

    server = ThreadingHTTPServer(("127.0.0.1", PORT), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()


def main():
    # act opens a socket to a public address whenever it starts.
    if (interfaces := [name for _, name in socket.if_nameindex()]) != ["lo"]:
        sys.exit(f"The network namespace has more than loopback: {', '.join(interfaces)}.")
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _UP_LOOPBACK_RUNNING))
    serve(Path(sys.argv[1]), Path(sys.argv[2]))
    sys.exit(subprocess.run(sys.argv[3:]).returncode)


if __name__ == "__main__":
    main()
