"""Where the user's packages come from, in the form that uv reads."""

import configparser
import re
import sys
from collections.abc import Mapping
from pathlib import Path

import platformdirs


def index_url(variables: Mapping[str, str]) -> str:
    """The user's package index, or empty for the default one."""
    url = variables.get("UV_DEFAULT_INDEX") or variables.get("UV_INDEX_URL") or ""
    # uv allows `name=url`.
    return re.sub(r"^[\w-]+=", "", url)


def uv_variables(outer: Mapping[str, str]) -> dict[str, str]:
    """uv's variables for the user's pip and uv settings, less any that the user has set."""
    return {name: value for name, value in (_from_pip(outer) | _uv_file(outer)).items() if name not in outer}


def _from_pip(outer: Mapping[str, str]) -> dict[str, str]:
    """uv reads neither pip's variables nor its files, and that is where most mirrors are set."""
    files = configparser.RawConfigParser(strict=False)
    files.read(
        [
            platformdirs.site_config_path("pip") / "pip.conf",
            "/etc/pip.conf",
            Path.home() / ".pip" / "pip.conf",
            platformdirs.user_config_path("pip") / "pip.conf",
            Path(sys.prefix) / "pip.conf",
            outer.get("PIP_CONFIG_FILE", ""),
        ],
        encoding="utf-8-sig",
    )
    translated: dict[str, str] = {}
    for setting, variables in (
        ("index-url", () if index_url(outer) else ("UV_DEFAULT_INDEX",)),
        ("trusted-host", ("UV_INSECURE_HOST",)),
        ("cert", ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE")),
        ("proxy", ("HTTP_PROXY", "HTTPS_PROXY")),
    ):
        value = (
            outer.get(f"PIP_{setting.upper().replace('-', '_')}")
            or files.get("install", setting, fallback="")
            or files.get("global", setting, fallback="")
        )
        if value:
            translated |= dict.fromkeys(variables, " ".join(value.split()))
    return translated


def _uv_file(outer: Mapping[str, str]) -> dict[str, str]:
    """Left to itself, uv would also obey any project that DSCI_HOME happens to lie in."""
    if outer.get("UV_CONFIG_FILE") or outer.get("UV_NO_CONFIG"):
        return {}
    folders = (platformdirs.user_config_path("uv"), platformdirs.site_config_path("uv"), Path("/etc/uv"))
    found = [folder / "uv.toml" for folder in folders if (folder / "uv.toml").is_file()]
    return {"UV_CONFIG_FILE": str(found[0])} if found else {"UV_NO_CONFIG": "1"}
