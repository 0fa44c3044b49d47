import json
import os
import shutil
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest
from support import preloaded
from support.conda import conda_programs
from support.rig import PROGRAMS, PROJECT

ACTIONLINT = "1.7.12"
SHELLCHECK = "0.11.0"


@pytest.fixture(scope="session")
def project():
    return PROJECT


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """Run a command with none of the settings of the CI or the person that runs these tests."""
    ignored = ("GITHUB_", "GH_", "GIT_CONFIG", "GIT_DIR", "GIT_INDEX", "RUNNER_", "DSCI_", "NOX")
    clean = {name: value for name, value in os.environ.items() if not name.startswith(ignored)}
    clean |= {
        "PATH": f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}",
        "DSCI_HOME": str(tmp_path_factory.mktemp("home")),
        "GIT_CONFIG_GLOBAL": os.devnull,
        "no_proxy": "127.0.0.1",
        **{f"GIT_{role}_NAME": "test" for role in ("AUTHOR", "COMMITTER")},
        **{f"GIT_{role}_EMAIL": "test@example.invalid" for role in ("AUTHOR", "COMMITTER")},
    }

    def run(*command, cwd, status=0, **variables):
        env = clean | {name: str(value) for name, value in variables.items()}
        done = preloaded.run(command, cwd, env, merged=True, timeout=300)
        assert done.returncode == status, done.stdout
        assert "Traceback" not in done.stdout
        return done.stdout

    return run


class Checkout:
    """A git repository with DeepSpeed's landmarks, on a branch that has just left master."""

    def __init__(self, path, run):
        self.path, self._run = path, run
        path.mkdir()
        self.git("init", "--initial-branch=master")
        self.base = self.commit("setup.py", "version.txt", "op_builder/builder.py", "deepspeed/engine.py")
        self.git("checkout", "-b", "topic")

    def git(self, *arguments):
        return self._run("git", *arguments, cwd=self.path).strip()

    def commit(self, *names):
        for name in names:
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            with (self.path / name).open("a") as file:
                file.write(f"# {name!r}\n")
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message=Change")
        return self.git("rev-parse", "HEAD")


@pytest.fixture
def checkout(tmp_path, run):
    return Checkout(tmp_path / "Deep Spéed", run)


@pytest.fixture
def gate(run, checkout, tmp_path):
    """Start a gate through nox. Returns what it wrote to GITHUB_OUTPUT, and what it printed."""

    def gate(session, *arguments, **variables):
        outputs = tmp_path / "outputs"
        outputs.write_text("")
        command = ["nox", "-f", PROJECT / "noxfile.py", "-s", session, "--", *arguments]
        printed = run(*command, cwd=checkout.path, GITHUB_OUTPUT=outputs, **variables)
        return outputs.read_text(), printed

    return gate


@dataclass
class Request:
    method: str
    path: str
    query: dict
    authorization: str | None
    body: object


@dataclass
class Api:
    """`reply(request)` gives a status, a body and headers. A body is JSON data, bytes or a stream of them."""

    url: str = ""
    reply: object = None
    requests: list = field(default_factory=list)


@pytest.fixture
def api():
    api = Api()

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            url = urlsplit(self.path)
            sent = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "null")
            request = Request(
                self.command, url.path, dict(parse_qsl(url.query)), self.headers["Authorization"], sent
            )
            api.requests.append(request)
            status, body, headers = api.reply(request)
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            if isinstance(body, dict | list):
                body = json.dumps(body).encode()
            try:
                for chunk in [body] if isinstance(body, bytes) else body:
                    self.wfile.write(chunk)
            except ConnectionError:
                self.close_connection = True

        do_GET = do_POST = do_PATCH = answer

        def log_message(self, *arguments):
            """Keep the tests' output clean."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        api.url = f"http://127.0.0.1:{server.server_port}/api/v3"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield api
        server.shutdown()


@pytest.fixture(scope="session")
def linters():
    """actionlint and shellcheck from PATH, or else from conda-forge."""
    found = {name: shutil.which(name) for name in ("actionlint", "shellcheck")}
    if all(found.values()):
        return found
    programs = conda_programs({"actionlint": ACTIONLINT, "shellcheck": SHELLCHECK})
    return {name: programs / name for name in found}


@pytest.fixture
def lint(run, linters):
    def lint(root):
        scripts = list(root.glob(".github/actions/*/*.sh"))
        run(linters["shellcheck"], "--shell=bash", *scripts, cwd=root)
        run("zizmor", "--offline", "--strict-collection", ".github", cwd=root)
        run(linters["actionlint"], "-shellcheck", linters["shellcheck"], cwd=root)

    return lint
