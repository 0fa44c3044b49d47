"""Which of the shell's variables reach a job, and with which values."""

import getpass
import os
import re
import socket
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import psutil

from dsci.host.package_settings import absolute_places, uv_variables

# A socket's path holds 107 bytes. multiprocessing takes 32 below TMPDIR, and other libraries a few more.
_LONGEST_TMPDIR = 50
_SHORT_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm")
_PATHS = (
    *("DSCI_HOME", "DSCI_SCRATCH", "DSCI_SESSIONS", "DSCI_REQUIREMENTS"),
    *("UV_CACHE_DIR", "UV_CONFIG_FILE", "PIP_CONFIG_FILE", "NETRC", "CUDA_HOME"),
)
_NAME_THE_USER = ("LOGNAME", "USER", "LNAME", "USERNAME")
# These would change what is installed, built or tested.
_IGNORED = re.compile(
    r"DS_.*|APEX_.*|PYTEST_.*|CCACHE_.*|NVCC_.*|UV_.*|PIP_.*|PYTHON.*|TORCH_CUDA_ARCH_LIST"
    r"|TORCH_EXTENSION.*|PYTORCH_NVCC|MAX_JOBS|CUTLASS_PATH|(C|CXX|CPP|LD)FLAGS|LD(CXX)?SHARED"
    r"|CPATH|C(PLUS)?_INCLUDE_PATH|(LOCAL_)?RANK|WORLD_SIZE|LOCAL_SIZE"
    r"|GIT_(DIR|WORK_TREE|INDEX_FILE)|VIRTUAL_ENV|CONDA_PREFIX"
)
# These only say where packages come from, and how to get there.
_KEPT = re.compile(
    r"UV_(.*INDEX.*|FIND_LINKS|CACHE_DIR|NATIVE_TLS|SYSTEM_CERTS|HTTP_.*|INSECURE_HOST|KEYRING_PROVIDER"
    r"|(NO_)?CONFIG(_FILE)?|LINK_MODE|CONCURRENT_.*|PYTHON_INSTALL_.*|CREDENTIALS_DIR"
    r"|NO_SYSTEM_CONFIG|REQUEST_TIMEOUT|ASTRAL_MIRROR_URL|PYTHON_DOWNLOADS_JSON_URL)"
    r"|PIP_(.*INDEX.*|FIND_LINKS|(CLIENT_)?CERT|PROXY|TRUSTED_HOST|CONFIG_FILE|.*TIMEOUT|DISABLE_.*)"
    r"|PIP_(KEYRING_PROVIDER|PYPI_URL)"
)
# Set by images and tools rather than by people, so not worth a note.
_ROUTINE = re.compile(
    r"PYTHON(DONTWRITEBYTECODE|UNBUFFERED|_.*)|PYTEST_(CURRENT_TEST|VERSION|XDIST_.*)"
    r"|VIRTUAL_ENV|CONDA_PREFIX|UV_(PYTHON|RUN_RECURSION_DEPTH)"
)


def clean_variables(outer: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """The variables that pass, and the names of the stray ones that do not."""
    kept = {
        name: value for name, value in outer.items() if _KEPT.fullmatch(name) or not _IGNORED.fullmatch(name)
    }
    stray = sorted(name for name in outer if name not in kept and not _ROUTINE.fullmatch(name))
    for name in [name for name in kept if name.endswith("_SOCKET_IFNAME")]:
        if missing := _missing_interface(name, kept[name]):
            del kept[name]
            stray.append(f"{name} (this machine has no interface {missing} with an address)")
    # torch asks for the user's name on import.
    user = {} if any(map(outer.get, _NAME_THE_USER)) else {"USER": user_name()}
    return {**kept, **uv_variables(outer), **user}, stray


def user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        # An id without an account, as under `docker run --user`.
        return f"user{os.getuid()}"


def _missing_interface(variable: str, value: str) -> str:
    """It often comes from a profile that several machines share, and would fail every distributed test."""
    internet = {socket.AF_INET, socket.AF_INET6}
    present = [name for name, own in psutil.net_if_addrs().items() if internet & {one.family for one in own}]
    if variable.startswith(("GLOO_", "TP_")):
        return next((name for name in value.split(",") if name not in present), "")
    # NCCL and its kin take beginnings of names, and any one will do. After ^ they are exclusions.
    beginnings = tuple(value.removeprefix("=").split(","))
    return "" if value.startswith("^") or any(name.startswith(beginnings) for name in present) else value


def anchor_paths(typed_in: str, more: Iterable[str] = ()) -> None:
    """nox moves to the noxfile's folder, and commands run in others again."""
    for name in (*_PATHS, *more):
        if value := os.environ.get(name):
            os.environ[name] = os.path.join(typed_in, os.path.expanduser(value))
    os.environ.update(absolute_places(os.environ, typed_in))


@contextmanager
def usable_tmpdir(variables: Mapping[str, str]) -> Iterator[dict[str, str]]:
    """Yields the variables to change. A long TMPDIR gets a short link, so files still go where it says."""
    # This passes over a TMPDIR that is missing or read-only, which nvcc would not.
    folder = tempfile.gettempdir()
    short = next((place for place in _SHORT_FOLDERS if os.access(place, os.W_OK)), None)
    if len(os.fsencode(folder)) <= _LONGEST_TMPDIR or not short:
        yield {} if variables.get("TMPDIR", "/tmp") == folder else {"TMPDIR": folder}
        return
    with tempfile.TemporaryDirectory(prefix="dsci-", dir=short) as holder:
        link = Path(holder, "tmp")
        link.symlink_to(folder)
        yield {"TMPDIR": str(link)}
