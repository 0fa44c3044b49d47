"""Whatever pip or uv can reach with a user's settings, the real uv and the downloader must both reach."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from support.network import BEHIND_THE_PROXY, make_certificates, mirror, proxy
from support.repositories import write
from support.rig import program
from support.wheels import make_wheel
from uv import find_uv_bin

from dsci.engine.core.log import Log
from dsci.engine.core.shell import Command, open_shell
from dsci.engine.prepare.packages.uv import run_uv, uv
from dsci.engine.prepare.toolchain.conda import solve
from dsci.host.downloads import Downloader
from dsci.host.files import file_sha256
from dsci.host.variables import clean_variables
from dsci.maintenance.doctor import diagnose
from dsci.model.errors import Failure
from dsci.project.pins import ToolchainInput
from dsci.project.project import Project

PIP, UV, SYSTEM_UV = "user/pip/pip.conf", "user/uv/uv.toml", "system/uv/uv.toml"
# A name with a slash is a file, and any other a variable.
SETTINGS = {
    "exempt from the proxy": {
        "PIP_INDEX_URL": "{tls}",
        "PIP_CERT": "{authority}",
        "HTTPS_PROXY": "http://{refusing}",
        "NO_PROXY": "example.invalid,127.0.0.0/8",
    },
    "lower-case proxy": {"UV_INDEX_URL": "{hidden}", "http_proxy": "http://{relay}"},
    "SOCKS": {"UV_DEFAULT_INDEX": "{hidden}", "ALL_PROXY": "socks5h://{relay}"},
    "pip's proxy beats the shell's": {
        PIP: "[global]\nindex_url = {hidden}\nproxy = http://{relay}",
        "HTTP_PROXY": "http://{refusing}",
    },
    "uv's proxy": {UV: 'index-url = "{hidden}"\nhttp-proxy = "http://{relay}"'},
    "a tunnel": {
        "UV_DEFAULT_INDEX": "{hidden_tls}",
        "https_proxy": "http://{tunnel}",
        "SSL_CERT_DIR": "{certificates}/trusted",
    },
    "uv's default index": {UV: '[[index]]\nurl = "{open}"\ndefault = true'},
    "uv's first index": {UV: '[[index]]\nurl = "{open}"', "UV_DEFAULT_INDEX": "{down}"},
    "uv's file beats pip's": {UV: '[pip]\nindex-url = "{open}"', PIP: "[global]\nindex-url = {down}"},
    "the system's uv.toml": {UV: 'link-mode = "copy"', SYSTEM_UV: 'index-url = "{open}"'},
    "a flat page": {UV: '[[index]]\nurl = "{open}/sample/"\nformat = "flat"\ndefault = true'},
    "only pip's works": {"UV_DEFAULT_INDEX": "{down}", PIP: "[install]\nindex-url = {open}"},
    "pip's extra index": {PIP: "[global]\nindex-url = {down}\nextra-index-url =\n  {open}/empty\n  {open}"},
    "a dead extra index": {PIP: "[global]\nindex-url = {open}\nextra-index-url = {down}"},
    "a folder of files": {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "{files}/simple/sample"},
    "pip's certificate beside another": {
        "PIP_INDEX_URL": "{tls}",
        "PIP_CERT": "{authority}",
        "SSL_CERT_FILE": "{certificates}/stranger.crt",
    },
    "curl's certificate": {"PIP_INDEX_URL": "{tls}", "CURL_CA_BUNDLE": "{authority}"},
    "a trusted host": {PIP: "[global]\nindex-url = {tls}\ntrusted-host = 127.0.0.1"},
    "a client certificate": {
        PIP: "[global]\nindex-url = {mutual}\ncert = {authority}\nclient-cert = {certificates}/both.pem"
    },
    "a password in the address": {"PIP_INDEX_URL": "http://me:p%40ss@{private}"},
    "a named index's password": {
        UV: '[[index]]\nname = "our-mirror"\nurl = "http://{private}"\ndefault = true',
        "UV_INDEX_OUR_MIRROR_USERNAME": "me",
        "UV_INDEX_OUR_MIRROR_PASSWORD": "p@ss",
    },
    "netrc": {"PIP_INDEX_URL": "http://{private}", "./.netrc": "machine 127.0.0.1 login me password p@ss"},
    "netrc for the address's user": {
        "PIP_INDEX_URL": "http://me@{private}",
        "./.netrc": "default login me password p@ss",
    },
    "exempt with a port": {
        "PIP_INDEX_URL": "{open}",
        "http_proxy": "http://{refusing}",
        "no_proxy": "a.invalid, {host}",
    },
    "a proxy emptied for pip": {
        "PIP_INDEX_URL": "{open}",
        "HTTP_PROXY": "http://{refusing}",
        "http_proxy": "",
    },
    "a proxy without a scheme": {"UV_INDEX_URL": "{hidden}", "HTTP_PROXY": "me:secret@{relay}"},
    "a proxy with a certificate": {
        "UV_INDEX_URL": "{hidden_tls}",
        "HTTPS_PROXY": "https://{tls_tunnel}",
        "SSL_CERT_FILE": "{authority}",
    },
    "only uv's works": {
        UV: 'index-url = "{open}"',
        PIP: "[global]\nproxy = http://{refusing}\nclient-cert = /gone.pem",
    },
    "pip's other spellings": {PIP: "[global]\n--pypi_url: {open}\n[download]\nindex-url = {down}"},
    "the active virtualenv's pip.conf": {
        "VIRTUAL_ENV": "venv",
        "venv/pip.conf": "[global]\nindex-url = {open}",
    },
    "dead places among pip's": {
        PIP: "[global]\nindex-url = {closed}\nextra-index-url = {closed}/2 {open}\nfind-links = /gone"
    },
    "a relative folder of files": {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "{relative_files}/simple/sample"},
    "a relative certificate": {"UV_INDEX_URL": "{tls}", "SSL_CERT_DIR": "{relative_certificates}/trusted"},
    "a uv.toml in this folder": {"./uv.toml": 'index-url = "{open}"'},
    "lists in two files": {
        UV: 'allow-insecure-host = ["a.invalid"]\n[[index]]\nurl = "{open}/empty"',
        SYSTEM_UV: 'allow-insecure-host = ["127.0.0.1"]\n[[index]]\nurl = "{tls}"',
    },
    "uv's index beside pip's lost folder": {
        UV: '[[index]]\nurl = "{open}"',
        PIP: "[global]\nno-index = yes\nfind-links = /gone",
    },
    "an index that may refuse": {
        UV: 'index-url = "{down}"\n[[index]]\nurl = "{down}/2"\nignore-error-codes = [403]\n'
        '[[index]]\nurl = "{open}"\ndefault = true'
    },
}


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    files = tmp_path_factory.mktemp("files")
    (files / "simple/sample").mkdir(parents=True)
    wheel = make_wheel(files / "simple/sample", "sample", "1.0")
    certificates = make_certificates(tmp_path_factory.mktemp("certificates"))
    with ExitStack() as stack:
        start = stack.enter_context
        plain, tls = start(mirror(files)), start(mirror(files, certificates=certificates))
        mutual = start(mirror(files, certificates=certificates, asks_for_certificate=True))
        refusing = start(proxy())
        # Bound but not listening, so that connections are refused.
        closed = start(socket.socket())
        closed.bind(("127.0.0.1", 0))
        yield {
            "files": files,
            "wheel": wheel,
            "certificates": certificates,
            "authority": certificates / "trusted/authority.crt",
            "relative_files": f"../{files.name}",
            "relative_certificates": f"../{certificates.name}",
            "host": f"127.0.0.1:{plain}",
            "closed": f"http://127.0.0.1:{closed.getsockname()[1]}/simple",
            "open": f"http://127.0.0.1:{plain}/simple",
            "tls": f"https://127.0.0.1:{tls}/simple",
            "mutual": f"https://127.0.0.1:{mutual}/simple",
            "private": f"127.0.0.1:{start(mirror(files, login='me:p@ss'))}/simple",
            "hidden": f"http://{BEHIND_THE_PROXY}/simple",
            "hidden_tls": f"https://{BEHIND_THE_PROXY}/simple",
            "down": f"http://{refusing}/simple",
            "refusing": refusing,
            "relay": start(proxy(plain)),
            "tunnel": start(proxy(tls)),
            "tls_tunnel": start(proxy(tls, certificates)),
        }


@pytest.fixture
def apply(network, tmp_path, monkeypatch):
    """Gives this process these settings, and none of the machine's."""
    for name in os.environ.keys() - {"PATH"}:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    own = {"HOME": ".", "XDG_CONFIG_HOME": "user", "XDG_CONFIG_DIRS": "system", "UV_CACHE_DIR": "cache"}
    for name, folder in own.items():
        monkeypatch.setenv(name, str(tmp_path / folder))
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    monkeypatch.setattr("dsci.host.network.pip_settings.SYSTEM_FOLDER", str(tmp_path))
    monkeypatch.setattr("dsci.engine.core.shell.ATTEMPTS", 1)
    # A request that misses the mirror must not leave the machine.
    monkeypatch.setenv("ALL_PROXY", f"http://{network['refusing']}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def apply(settings):
        for name, value in settings.items():
            if "PROXY" in name.upper() or "proxy" in value:
                monkeypatch.delenv("ALL_PROXY", raising=False)
                monkeypatch.delenv("no_proxy", raising=False)
        for name, value in settings.items():
            if "/" in name:
                write(tmp_path, {name: value.format(**network)})
            else:
                monkeypatch.setenv(name, value.format(**network))

    return apply


def download(folder, sha256=""):
    downloader = Downloader(clean_variables(os.environ)[0])
    (file,) = downloader.files_of("Sample")
    downloader.fetch(file.url, folder / "got.whl", sha256)
    return folder / "got.whl"


def install(folder):
    """As in a job, uv starts in another folder than the user's."""
    with open_shell(Log(Path("/"))) as shell:
        command = uv("pip", "install", "--python", sys.executable, "--target", folder / "installed", "sample")
        run_uv(shell, "Installing", Command(command), conflict_cure="Change the pins.")


def both_reach_it(folder, wheel):
    install(folder)
    downloaded = download(folder, file_sha256(wheel))
    return (folder / "installed/sample.py").exists() and downloaded.read_bytes() == wheel.read_bytes()


@pytest.mark.parametrize("name", SETTINGS)
def test_uv_and_the_downloader_reach_the_mirror(apply, network, tmp_path, name):
    apply(SETTINGS[name])
    assert both_reach_it(tmp_path, network["wheel"])


@pytest.mark.parametrize("named", [{}, {"REQUESTS_CA_BUNDLE": "{certificates}/stranger.crt"}])
def test_the_systems_certificates_count_as_they_do_for_pip(apply, network, tmp_path, monkeypatch, named):
    trusted = str(network["authority"].parent)
    monkeypatch.setattr("dsci.host.network.routes.SYSTEM_CERTIFICATES", trusted)
    apply({"PIP_INDEX_URL": "{tls}", **named})
    assert both_reach_it(tmp_path, network["wheel"])


def test_a_password_comes_from_uvs_store(apply, network, tmp_path):
    apply({"UV_DEFAULT_INDEX": "http://{private}"})
    login = ["auth", "login", f"http://{network['private']}", "--username=me", "--password=p@ss"]
    subprocess.run([find_uv_bin(), *login], check=True, capture_output=True)
    assert both_reach_it(tmp_path, network["wheel"])


def test_a_password_comes_from_pips_keyring(apply, network, tmp_path):
    path = program(tmp_path / "bin", "keyring", '[ "$1 $3" = "get me" ] && echo p@ss')
    apply({"PIP_INDEX_URL": "http://me@{private}", "PATH": path})
    assert both_reach_it(tmp_path, network["wheel"])


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (
            {"PIP_INDEX_URL": "{tls}"},
            r"(?s)127.0.0.1:\d+ gave: its certificate is not trusted.*SSL_CERT_FILE",
        ),
        ({"PIP_INDEX_URL": "http://me:mistaken@{private}"}, "(?s)HTTP 401.*netrc"),
        (
            {"PIP_INDEX_URL": "{hidden_tls}", "HTTPS_PROXY": "http://me:mistaken@{refusing}"},
            r"(?s)mirror.invalid through the proxy 127.0.0.1:\d+ gave: .*403.*NO_PROXY",
        ),
        ({PIP: "index-url = http://me:mistaken@{private}"}, "pip.conf is not in pip's format"),
        ({UV: "index-url = 5"}, "uv.toml: Expected `str`"),
    ],
)
def test_a_failure_names_the_server_and_the_setting_and_no_password(apply, tmp_path, settings, words):
    apply(settings)
    with pytest.raises(Failure, match=words) as failure:
        download(tmp_path)
    assert "mistaken" not in f"{failure.value} {failure.value.cause.detail}"


@pytest.mark.parametrize(
    ("index", "cure"), [("{tls}", "SSL_CERT_FILE"), ("http://{private}", "netrc"), ("{down}", "HTTPS_PROXY")]
)
def test_an_index_that_refuses_uv_is_not_taken_for_a_conflict(apply, tmp_path, index, cure):
    apply({"PIP_INDEX_URL": index})
    with pytest.raises(Failure, match=cure):
        install(tmp_path)


def test_a_missing_package_is_not_blamed_on_a_proxy_that_pip_does_without(apply, tmp_path):
    apply({"PIP_INDEX_URL": "{hidden}/empty", "PIP_PROXY": "{relay}", "HTTP_PROXY": "http://{refusing}"})
    with pytest.raises(Failure, match="Change the pins"):
        install(tmp_path)
    assert not Downloader(clean_variables(os.environ)[0]).files_of("sample")


def test_a_file_with_another_hash_is_not_kept(apply, tmp_path):
    apply({"PIP_INDEX_URL": "{open}"})
    with pytest.raises(Failure, match="has the SHA-256"):
        download(tmp_path, "0" * 64)
    assert not list(tmp_path.glob("*got.whl*"))


def test_doctor_calls_no_job_ready_that_could_not_download(apply, network, tmp_path):
    apply({"PIP_INDEX_URL": "{down}", "DSCI_CONDA_CHANNEL": "{down}", "GIT_ALLOW_PROTOCOL": "file"})
    apply({"PIP_FIND_LINKS": str(make_wheel(tmp_path, "packaging", "24.0").parent)})
    project = Project.find(tmp_path)
    project.__dict__["job_files"] = {tmp_path: project.job("cpu_torch_latest")}
    said = "\n".join(diagnose(project, asks_network=True))
    assert said.count(f"Asking {network['refusing']} gave: HTTP 403") == 2 and "not ready" in said
    assert all(f"{server} cannot be reached" in said for server in ("index", "conda-forge", "DeepSpeed"))


def test_doctor_explains_a_local_index_that_the_system_refuses(apply, tmp_path):
    apply({"PIP_INDEX_URL": (tmp_path / ("x" * 300)).as_uri(), "GIT_ALLOW_PROTOCOL": "file"})
    project = Project.find(tmp_path)
    project.__dict__["job_files"] = {tmp_path: project.job("formatting")}
    said = "\n".join(diagnose(project, asks_network=True))
    assert "The package index cannot be reached" in said and "No answer within" not in said


def test_a_toolchain_is_resolved_on_a_mirror_that_only_pips_settings_reach(apply, network, tmp_path):
    record = {"name": "tool", "version": "1", "build": "0", "build_number": 0, "sha256": "ab" * 32}
    listings = {"linux-64": {"packages.conda": {"tool-1-0.conda": record}}, "noarch": {}}
    for subdir, listing in listings.items():
        text = json.dumps({"info": {"subdir": subdir}, **listing})
        write(network["files"], {f"simple/conda/{subdir}/repodata.json": text})
    apply({PIP: "[global]\ncert = {authority}", "DSCI_CONDA_CHANNEL": "{tls}/conda"})
    with open_shell(Log(tmp_path)) as shell:
        (package,) = solve(
            shell, "tool", ToolchainInput(["tool"], {"x86_64": "linux-64"}), "x86_64", tmp_path
        )
    assert (package.file, package.sha256) == ("linux-64/tool-1-0.conda", "ab" * 32)
