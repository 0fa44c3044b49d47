"""pip's settings. uv reads neither its variables nor its files, and that is where most mirrors are set."""

import configparser
import os
import re
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

import platformdirs

from dsci.host.network.uv_file import NO_INDEX
from dsci.model.errors import Failure

SYSTEM_FOLDER = "/etc"
_OPTIONS = (
    *("index-url", "extra-index-url", "find-links", "no-index", "trusted-host"),
    *("cert", "client-cert", "proxy", "timeout", "keyring-provider"),
)
_OTHER_NAMES = {"pypi-url": "index-url", "default-timeout": "timeout"}


def pip_variables(outer: Mapping[str, str]) -> dict[str, str]:
    """pip's settings from its files and variables, as its variables."""
    files = configparser.RawConfigParser(strict=False)
    files.optionxform = _option_name  # type: ignore[assignment, method-assign]
    for path in _pip_files(outer):
        try:
            files.read(path, encoding="utf-8-sig")
        except (configparser.Error, UnicodeDecodeError) as error:
            # Not its own words, which quote the line and so perhaps a password.
            raise Failure(f"{path} is not in pip's format.", "`pip config list` shows the fault.") from error
    # As for `pip install`, the later ones win. What only `pip download` is told is better than nothing.
    sections = [files[name].items() for name in ("download", "global", "install") if name in files]
    named = [(_option_name(name[4:]), value) for name, value in outer.items() if name.startswith("PIP_")]
    return {
        f"PIP_{option.upper().replace('-', '_')}": " ".join(value.split())
        for options in (*sections, named)
        for option, value in options
        if value and option in _OPTIONS
    }


def _option_name(written: str) -> str:
    name = written.lower().replace("_", "-").removeprefix("--")
    return _OTHER_NAMES.get(name, name)


def _pip_files(outer: Mapping[str, str]) -> list[str | Path]:
    """The later ones win."""
    named = outer.get("PIP_CONFIG_FILE", "")
    if named == os.devnull:
        return []
    shared = platformdirs.site_config_dir("pip", multipath=True).split(os.pathsep)
    users = [os.path.expanduser("~/.pip"), platformdirs.user_config_dir("pip")]
    # The user's pip is that of the active environment, which need not be deepspeed-ci's.
    active = outer.get("VIRTUAL_ENV") or outer.get("CONDA_PREFIX") or sys.prefix
    folders = [*shared, SYSTEM_FOLDER, *([] if os.path.exists(named) else users), sys.prefix, active]
    return [*(Path(folder, "pip.conf") for folder in folders), named]


def pip_as_uv_variables(pip: Mapping[str, str]) -> dict[str, str]:
    """`pip` must include the `pip_variables`."""
    has_no_index = pip.get("PIP_NO_INDEX", "").lower() in ("1", "true", "yes", "on", "y", "t")
    bundle = pip.get("PIP_CERT") or pip.get("REQUESTS_CA_BUNDLE") or pip.get("CURL_CA_BUNDLE") or ""
    timeout = re.match(r"[1-9]\d*", pip.get("PIP_TIMEOUT", ""))
    has_keyring = pip.get("PIP_KEYRING_PROVIDER") != "disabled" and shutil.which("keyring")
    translated = {
        "UV_DEFAULT_INDEX": NO_INDEX if has_no_index else pip.get("PIP_INDEX_URL"),
        "UV_EXTRA_INDEX_URL": "" if has_no_index else pip.get("PIP_EXTRA_INDEX_URL"),
        "UV_FIND_LINKS": ",".join(pip.get("PIP_FIND_LINKS", "").split()),
        "UV_INSECURE_HOST": pip.get("PIP_TRUSTED_HOST"),
        "UV_HTTP_TIMEOUT": timeout[0] if timeout else "",
        "UV_KEYRING_PROVIDER": "subprocess" if has_keyring else "",
        "SSL_CERT_DIR" if os.path.isdir(bundle) else "SSL_CERT_FILE": bundle,
        "REQUESTS_CA_BUNDLE": bundle,
        "SSL_CLIENT_CERT": pip.get("PIP_CLIENT_CERT"),
        "HTTP_PROXY": pip.get("PIP_PROXY"),
        "HTTPS_PROXY": pip.get("PIP_PROXY"),
    }
    return {name: value for name, value in translated.items() if value}
