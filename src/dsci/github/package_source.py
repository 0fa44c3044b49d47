"""Where an adopting repository's runners get deepspeed-ci.

It is on no package index, so its bare name would install whatever a stranger published under it.
"""

import os
import re
import subprocess
import tempfile
from dataclasses import dataclass, field
from importlib.metadata import distribution
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import msgspec
from uv import find_uv_bin

from dsci.host.git import Git
from dsci.host.package_settings import uv_variables
from dsci.model.errors import Failure

_FORMS = "Pass --package with a git URL@REF, the https URL of a wheel, a wheel file, or a clone's folder."
_PACKAGED = ("src", "sessions", "requirements", "pyproject.toml")
_HOSTED = re.compile(
    r"(?:https://(?:[^/]*@)?(?P<https>[^/]+)/|ssh://(?:\w+@)?(?P<ssh>[^/:]+)(?::\d+)?/"
    r"|\w+@(?P<short>[^/:]+):)(?P<path>[^@\s]+)"
)
_WHEEL_NAME = re.compile(r"deepspeed_ci-[\w.+!-]+\.whl")


@dataclass(frozen=True)
class PackageSource:
    # A line for a requirements file.
    requirement: str
    # What the repository must hold for that line to work, by path from its root.
    files: dict[str, bytes] = field(default_factory=dict)
    # What the user should know before committing it.
    note: str = ""


class _Vcs(msgspec.Struct):
    commit_id: str


class _DirectUrl(msgspec.Struct):
    url: str
    vcs_info: _Vcs | None = None


def package_source(named: str) -> PackageSource:
    """The source that the user named, or else the one this installation came from."""
    named = named.strip() or _installed_from()
    if "://" in named:
        return _from_url(named)
    path = Path(os.path.expanduser(named))
    if (path / "src" / "dsci").is_dir():
        return _from_clone(path.resolve())
    if path.is_file() and _WHEEL_NAME.fullmatch(path.name):
        return _from_wheel(path)
    raise Failure(f"{named!r} is neither a wheel nor a clone of deepspeed-ci.", _FORMS)


def _installed_from() -> str:
    text = distribution("deepspeed-ci").read_text("direct_url.json")
    if text is None:
        raise Failure("This installation does not record where it came from.", _FORMS)
    origin = msgspec.json.decode(text, type=_DirectUrl)
    if origin.url.startswith("file:"):
        return url2pathname(urlsplit(origin.url).path)
    return f"{origin.url}@{origin.vcs_info.commit_id}" if origin.vcs_info else origin.url


def _from_url(named: str) -> PackageSource:
    # The errors do not repeat the URL, which may hold a token.
    url = named.removeprefix("git+")
    parts = re.fullmatch(r"(https|ssh)://([^/\s]+)(/[^\s?#]+)(#sha256=[0-9a-f]{64})?", url)
    if not parts:
        raise Failure("The package's URL must be a plain https or ssh one.", _FORMS)
    scheme, authority, path, checksum = parts.groups()
    user = authority.rpartition("@")[0]
    if ":" in user or (user and scheme == "https"):
        raise Failure("The package's URL holds credentials, which would be committed.", "Leave them out.")
    if scheme == "https" and _WHEEL_NAME.fullmatch(path.rpartition("/")[2]):
        return _hosted(url)
    if checksum or not re.fullmatch(r"[^@]+@\w[\w./+-]*", path):
        raise Failure("The package's git URL must end in @REF, so that CI does not change by itself.", _FORMS)
    return _hosted(f"git+{url}")


def _hosted(url: str) -> PackageSource:
    note = f"The runners will install {url}, so they must be able to read it without credentials."
    return PackageSource(f"deepspeed-ci @ {url}", note=note)


def _from_clone(clone: Path) -> PackageSource:
    """Name the clone's commit if a runner could fetch exactly this code, or else build a wheel."""
    git = Git(clone)
    if not (clone / ".git").exists():
        reason = f"{clone} is not a git clone."
    elif git.output("status", "--porcelain", "--", *_PACKAGED):
        reason = f"{clone} has uncommitted changes."
    elif url := _remote_with_head(git):
        return _from_url(f"{url}@{git.commit_of('HEAD')}")
    else:
        reason = f"The commit of {clone} is on no remote that a runner can reach."
    with tempfile.TemporaryDirectory() as output:
        command = [find_uv_bin(), "build", "--quiet", "--wheel", "--out-dir", output, str(clone)]
        # uv's own message goes straight to the terminal.
        if subprocess.run(command, env=os.environ | uv_variables(os.environ)).returncode:
            raise Failure(f"Cannot build a wheel from {clone}.", _FORMS)
        return _from_wheel(next(Path(output).glob("*.whl")), f"{reason} ")


def _remote_with_head(git: Git) -> str:
    """As an https address without credentials: a runner has neither an ssh key nor the user's token."""
    for remote in sorted(git.text("remote").split(), key=lambda name: name != "origin"):
        address = _HOSTED.fullmatch(git.ask("config", f"remote.{remote}.url") or "")
        if address and git.text("for-each-ref", "--contains=HEAD", f"refs/remotes/{remote}"):
            return f"https://{address['https'] or address['ssh'] or address['short']}/{address['path']}"
    return ""


def _from_wheel(wheel: Path, reason: str = "") -> PackageSource:
    copy, content = f".github/{wheel.name}", wheel.read_bytes()
    note = (
        f"{reason}The runners will install a copy of the wheel, {copy}.\n"
        f"That is {len(content) / 1e6:.1f} MB that nobody can review, and each upgrade adds as much to the "
        "history for good.\nA git URL costs one line: push deepspeed-ci to a repository that runners "
        "can read, and pass --package URL@COMMIT."
    )
    return PackageSource(f"./{copy}", {copy: content}, note)
