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
_PIP_SETTINGS = (
    *("index-url", "extra-index-url", "find-links", "no-index", "trusted-host"),
    *("cert", "client-cert", "proxy", "timeout", "default-timeout", "keyring-provider"),
)


def pip_variables(outer: Mapping[str, str]) -> dict[str, str]:
    """pip's settings from its files and variables, as its variables."""
    files = configparser.RawConfigParser(strict=False)
    files.optionxform = lambda name: name.lower().replace("_", "-")  # type: ignore[assignment, method-assign]
    for path in _pip_files(outer):
        try:
            files.read(path, encoding="utf-8-sig")
        except (configparser.Error, UnicodeDecodeError) as error:
            # Not its own words, which quote the line and so perhaps a password.
            raise Failure(f"{path} is not in pip's format.", "`pip config list` shows the fault.") from error
    variables = {}
    for setting in _PIP_SETTINGS:
        name = f"PIP_{setting.upper().replace('-', '_')}"
        filed = (files.get(section, setting, fallback="") for section in ("install", "download", "global"))
        if value := outer.get(name) or next(filter(None, filed), ""):
            variables[name] = " ".join(value.split())
    return variables


def _pip_files(outer: Mapping[str, str]) -> list[str | Path]:
    """The later ones win."""
    named = outer.get("PIP_CONFIG_FILE", "")
    if named == os.devnull:
        return []
    shared = platformdirs.site_config_dir("pip", multipath=True).split(os.pathsep)
    users = [os.path.expanduser("~/.pip"), platformdirs.user_config_dir("pip")]
    folders = [*shared, SYSTEM_FOLDER, *([] if os.path.exists(named) else users), sys.prefix]
    return [*(Path(folder, "pip.conf") for folder in folders), named]


def pip_as_uv_variables(outer: Mapping[str, str]) -> dict[str, str]:
    pip = pip_variables(outer)
    has_no_index = pip.get("PIP_NO_INDEX", "").lower() in ("1", "true", "yes", "on", "y", "t")
    bundle = pip.get("PIP_CERT") or outer.get("REQUESTS_CA_BUNDLE") or outer.get("CURL_CA_BUNDLE") or ""
    bundle = os.path.expanduser(bundle)
    timeout = re.match(r"[1-9]\d*", pip.get("PIP_TIMEOUT") or pip.get("PIP_DEFAULT_TIMEOUT") or "")
    has_keyring = pip.get("PIP_KEYRING_PROVIDER") != "disabled" and shutil.which("keyring")
    translated = {
        "UV_DEFAULT_INDEX": NO_INDEX if has_no_index else pip.get("PIP_INDEX_URL"),
        "UV_EXTRA_INDEX_URL": "" if has_no_index else pip.get("PIP_EXTRA_INDEX_URL"),
        "UV_FIND_LINKS": ",".join(map(os.path.expanduser, pip.get("PIP_FIND_LINKS", "").split())),
        "UV_INSECURE_HOST": pip.get("PIP_TRUSTED_HOST"),
        "UV_HTTP_TIMEOUT": timeout[0] if timeout else "",
        "UV_KEYRING_PROVIDER": "subprocess" if has_keyring else "",
        "SSL_CERT_DIR" if os.path.isdir(bundle) else "SSL_CERT_FILE": bundle,
        "REQUESTS_CA_BUNDLE": bundle,
        "SSL_CLIENT_CERT": os.path.expanduser(pip.get("PIP_CLIENT_CERT", "")),
        "HTTP_PROXY": pip.get("PIP_PROXY"),
        "HTTPS_PROXY": pip.get("PIP_PROXY"),
    }
    return {name: value for name, value in translated.items() if value}
