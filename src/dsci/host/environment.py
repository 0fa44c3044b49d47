"""Which of the shell's variables reach a job."""

import configparser
import re
import sys
from collections.abc import Mapping
from pathlib import Path

import platformdirs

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
    r"|CONFIG_FILE|LINK_MODE|CONCURRENT_.*|PYTHON_INSTALL_.*)"
    r"|PIP_(.*INDEX.*|FIND_LINKS|(CLIENT_)?CERT|PROXY|TRUSTED_HOST|CONFIG_FILE|.*TIMEOUT|DISABLE_.*)"
)
# Set by images and tools rather than by people, so not worth a note.
_ROUTINE = re.compile(
    r"PYTHON(DONTWRITEBYTECODE|UNBUFFERED|_.*)|PYTEST_(CURRENT_TEST|VERSION|XDIST_.*)"
    r"|VIRTUAL_ENV|CONDA_PREFIX|UV_(PYTHON|RUN_RECURSION_DEPTH)"
)


def clean_environment(outer: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """The variables that pass, and the names of the stray ones that do not."""
    kept = {
        name: value for name, value in outer.items() if _KEPT.fullmatch(name) or not _IGNORED.fullmatch(name)
    }
    stray = sorted(name for name in outer if name not in kept and not _ROUTINE.fullmatch(name))
    return {**_pip_settings_for_uv(outer), **kept}, stray


def index_url(environment: Mapping[str, str]) -> str:
    """The user's package index, or empty for the default one."""
    url = environment.get("UV_DEFAULT_INDEX") or environment.get("UV_INDEX_URL") or ""
    # uv allows `name=url`.
    return re.sub(r"^[\w-]+=", "", url)


def _pip_settings_for_uv(outer: Mapping[str, str]) -> dict[str, str]:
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
