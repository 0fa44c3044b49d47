import io
import shutil
import tarfile
import threading
from dataclasses import replace
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.repositories import commit, git, git_settings, write
from support.rig import program

BETA = ("mini_ops", "--ops", "beta")


@pytest.fixture
def online(rig, shared, tmp_path):
    """With pins of its own. The only servers are local ones."""
    pins = shutil.copytree(shared / "requirements", tmp_path / "pins")
    rig.options = ("--wheelhouse", shared / "wheelhouse")
    rig.variables = {
        **rig.variables,
        "DSCI_REQUIREMENTS": pins,
        "UV_DEFAULT_INDEX": (tmp_path / "pins").as_uri(),
    }
    return rig


@pytest.fixture
def index(checkout):
    """A package index with the miniature's sdist, whose first two downloads are cut short."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        archive.add(
            checkout, "deepspeed-7.0.0", filter=lambda member: None if ".git" in member.name else member
        )
    sdist, downloads = packed.getvalue(), []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            is_file = self.path.endswith(".gz")
            body = sdist if is_file else b'<a href="/deepspeed-7.0.0.tar.gz">deepspeed-7.0.0.tar.gz</a>'
            downloads.extend([self.path] * is_file)
            self.send_response(200 if "deepspeed" in self.path else 404)
            self.send_header("Content-Type", "text/html")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:100] if is_file and len(downloads) < 3 else body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/simple", sha256(sdist).hexdigest(), downloads
        server.shutdown()


def test_an_sdist_comes_from_the_users_index_at_the_third_attempt_and_by_hash(online, index):
    url, checksum, downloads = index
    releases = online.variables["DSCI_REQUIREMENTS"] / "releases.toml"
    settings = {"UV_DEFAULT_INDEX": None, "PIP_INDEX_URL": url}
    releases.write_text(f'"7.0.0" = "{checksum}"')
    assert (
        "beta: 105" in online.run(*BETA, "--source", "7.0.0", **settings).green().output
        and len(downloads) == 3
    )
    releases.write_text(f'"7.0.0" = "{"0" * 64}"')
    assert (
        f"has the SHA-256 {checksum}"
        in online.run(*BETA, "--source", "v7.0.0", **settings).red().cause["message"]
    )


def test_a_ref_brings_its_submodules_even_if_two_fetches_fail(online, checkout, tmp_path):
    commit(tmp_path / "headers", {"base.h": "#define BASE 900\n"})
    git(checkout, "submodule", "add", (tmp_path / "headers").as_uri(), "csrc/first")
    tagged = commit(checkout)
    git(checkout, "tag", "-a", "v1", "-m", "Release")
    commit(checkout, {"csrc/beta.cpp": "broken"})
    count = tmp_path / "count"
    script = f'case "$*" in *fetch*) echo >> {count}; [ $(wc -l < {count}) -gt 2 ] || exit 1;; esac\n'
    flaky = program(tmp_path / "bin", "git", f'{script}exec {shutil.which("git")} "$@"')
    allowed = git_settings({"protocol.file.allow": "always"})
    result = online.run(*BETA, "--source", f"{checkout.as_uri()}@v1", PATH=flaky, **allowed).green()
    assert "Attempt 2 of 3 failed" in result.output and "beta: 905" in result.output
    assert result.record["revisions"]["deepspeed"]["commit"] == tagged
    assert "beta: 905" in online.run(*BETA, "--source", f"{checkout}@{tagged[:7]}", **allowed).green().output
    assert (
        "no branch, tag or commit 'v2'"
        in online.run(*BETA, "--source", f"{checkout}@v2").red().cause["message"]
    )


def test_a_fetch_that_keeps_failing_gives_gits_reason(fresh, tmp_path):
    refusing = program(tmp_path / "bin", "git", "echo 'fatal: the proxy wants a password' >&2; exit 128")
    result = replace(fresh, options=()).run(
        *BETA, "--source", f"{tmp_path.as_uri()}@{'a' * 40}", PATH=refusing
    )
    assert "the proxy wants a password" in result.red().cause["message"]


def test_a_companion_stays_at_its_pin_until_it_is_moved(online, shared, tmp_path):
    mii = shutil.copytree(shared / "mii", tmp_path / "mii")
    pins = online.variables["DSCI_REQUIREMENTS"] / "git.toml"
    pins.write_text(pins.read_text().replace((shared / "mii").as_uri(), mii.as_uri()))
    pinned = git(mii, "rev-parse", "HEAD")
    head = commit(mii, {"tests/test_new.py": "def test_new():\n    assert 0\n"})
    job = ("mini_tests", "--phase", "mii")

    assert online.run(*job, "--mii-branch=").green().record["revisions"]["mii"]["commit"] == pinned
    latest = online.run(*job, "--latest", "mii").red()
    assert pinned[:12] in latest.output and latest.record["revisions"]["mii"]["commit"] == head
    assert online.dsci("lock", "--git", "mii").stdout.strip() == f"{pinned} -> {head}"
    assert online.run(*job).red().record["revisions"]["mii"]["commit"] == head

    write(mii, {"setup.py": (mii / "setup.py").read_text().replace("0.15.0", "99")})
    commit(mii)
    assert "needs deepspeed>=99" in online.run(*job, "--mii-branch", "main").red().cause["message"]


def test_a_folder_that_is_not_deepspeed_is_refused(rig, tmp_path):
    assert "is not a DeepSpeed checkout" in rig.run("mini_ops", "--source", tmp_path).red().cause["message"]


def test_a_checkout_without_git_and_with_dsci_home_inside_works(fresh, checkout):
    shutil.rmtree(checkout / ".git")
    fresh.home, fresh.cwd = checkout / "state", checkout / "csrc"
    fresh.run(*BETA).green()
    assert not list(fresh.home.glob("workspaces/*/src/deepspeed/state"))


def test_lock_writes_hashes_and_no_address(online, shared):
    stacks = online.variables["DSCI_REQUIREMENTS"] / "stacks"
    (stacks / "mini.in").write_text("demanding\n")
    done = online.dsci("lock", "--job", "mini_ops", UV_FIND_LINKS=shared / "wheelhouse")
    lock = (stacks / "mini.txt").read_text()
    assert (
        done.returncode == 0 and "packaging==19.0" in lock and lock.count("--hash=") == 2 and "/" not in lock
    )


def test_a_tracked_version_file_gives_way_to_the_builds_also_when_the_wheel_is_reused(rig, checkout):
    write(checkout, {"deepspeed/git_version_info_installed.py": "installed_ops = {}\n"})
    git(checkout, "add", "-f", "deepspeed/git_version_info_installed.py")
    results = [rig.run("mini_tests", "--phase", "plain").green() for _ in range(2)]
    assert "so it does not run again" in results[1].output
