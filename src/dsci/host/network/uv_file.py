"""The settings in a uv.toml that say where packages come from."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec
import platformdirs

from dsci.model.errors import Failure

# uv has no variable for --no-index, and takes a missing folder for an index without packages.
NO_INDEX = "file:///no-index"


def uv_files(outer: Mapping[str, str]) -> list[Path]:
    """The user's file and the system's. The earlier ones win."""
    if named := outer.get("UV_CONFIG_FILE"):
        return [Path(named)]
    if _is_on(outer, "UV_NO_CONFIG"):
        return []
    folders = [platformdirs.user_config_dir("uv")]
    if not _is_on(outer, "UV_NO_SYSTEM_CONFIG"):
        folders += [*platformdirs.site_config_dir("uv", multipath=True).split(os.pathsep), "/etc/uv"]
    return _files_in(folders)


def nearest_uv_file(outer: Mapping[str, str]) -> list[Path]:
    """The one that uv would find in the current folder or above it, if any."""
    if outer.get("UV_CONFIG_FILE") or _is_on(outer, "UV_NO_CONFIG"):
        return []
    return _files_in([Path.cwd(), *Path.cwd().parents])[:1]


def _is_on(outer: Mapping[str, str], switch: str) -> bool:
    return outer.get(switch, "").lower() not in ("", "0", "false", "no", "off")


def _files_in(folders: Iterable[str | Path]) -> list[Path]:
    return [file for folder in folders if os.path.isfile(file := Path(folder, "uv.toml"))]


class _Index(msgspec.Struct):
    url: str
    name: str = ""
    default: bool = False
    # Only for the packages of a project that names it.
    explicit: bool = False
    format: str = "simple"


class _Sources(msgspec.Struct, rename="kebab"):
    index_url: str = ""
    extra_index_url: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    no_index: bool = False
    index_strategy: str = ""
    keyring_provider: str = ""


class _UvFile(_Sources, rename="kebab"):
    index: tuple[_Index, ...] = ()
    allow_insecure_host: tuple[str, ...] = ()
    http_proxy: str = ""
    https_proxy: str = ""
    no_proxy: tuple[str, ...] = ()
    native_tls: bool = False
    system_certs: bool = False
    python_install_mirror: str = ""
    pip: _Sources = msgspec.field(default_factory=_Sources)


def read_uv_file(path: Path) -> dict[str, str]:
    """Each setting as the variable that means the same."""
    try:
        top = msgspec.toml.decode(path.read_text(encoding="utf-8-sig"), type=_UvFile)
    except (OSError, UnicodeDecodeError, msgspec.DecodeError) as error:
        reason = getattr(error, "strerror", error)
        raise Failure(
            f"Cannot read uv's settings in {path}: {reason}.", "UV_CONFIG_FILE names another file."
        ) from error

    def address(place: str, name: str = "") -> str:
        url = place if "://" in place else (path.parent / place).absolute().as_uri()
        return f"{name}={url}" if name else url

    simple = [index for index in top.index if not index.explicit and index.format == "simple"]
    flat = [index.url for index in top.index if not index.explicit and index.format == "flat"]
    default = next((address(index.url, index.name) for index in simple if index.default), "")
    others = [address(index.url, index.name) for index in simple if not index.default]
    has_no_index = top.no_index or top.pip.no_index
    if has_no_index or (not default and any(index.default for index in top.index)):
        default = NO_INDEX
    index_url, extras = top.pip.index_url or top.index_url, top.pip.extra_index_url or top.extra_index_url
    translated = {
        "UV_DEFAULT_INDEX": default,
        "UV_INDEX_URL": address(index_url) if index_url else "",
        "UV_INDEX": "" if has_no_index else " ".join(others),
        "UV_EXTRA_INDEX_URL": "" if has_no_index else " ".join(map(address, extras)),
        "UV_FIND_LINKS": ",".join(map(address, (*(top.pip.find_links or top.find_links), *flat))),
        "UV_INDEX_STRATEGY": top.pip.index_strategy or top.index_strategy,
        "UV_KEYRING_PROVIDER": top.pip.keyring_provider or top.keyring_provider,
        "UV_INSECURE_HOST": " ".join(top.allow_insecure_host),
        "UV_SYSTEM_CERTS": "1" if top.native_tls or top.system_certs else "",
        "UV_PYTHON_INSTALL_MIRROR": top.python_install_mirror,
        "HTTP_PROXY": top.http_proxy,
        "HTTPS_PROXY": top.https_proxy,
        "NO_PROXY": ",".join(top.no_proxy),
    }
    return {name: value for name, value in translated.items() if value}
