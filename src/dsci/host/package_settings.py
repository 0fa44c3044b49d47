"""Where the user's packages come from, as the variables that uv reads.

pip and uv each have settings of their own, and either may be the one that works on a machine. So there are
two routes to a package: uv's settings, with pip's in the gaps, and then pip's alone.
"""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

from dsci.host.network.pip_settings import pip_as_uv_variables
from dsci.host.network.uv_file import NO_INDEX, read_uv_file, uv_files
from dsci.model.errors import Failure

T = TypeVar("T")
Variables = Mapping[str, str]

NETWORK_CURE = (
    "UV_DEFAULT_INDEX names a mirror for Python packages, and DSCI_CONDA_CHANNEL one for toolchains. "
    "HTTPS_PROXY names a proxy, and NO_PROXY the hosts that need none."
)
SYSTEM_CERTIFICATES = "/etc/ssl/certs"
PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
# The variables that hold lists, with what separates their items.
_LISTS = {"UV_INDEX": " ", "UV_EXTRA_INDEX_URL": " ", "UV_INSECURE_HOST": " ", "UV_FIND_LINKS": ","}
_UV_SOURCES = ("UV_INDEX", "UV_INDEX_URL", "UV_DEFAULT_INDEX", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS")
# Images set these to places that stop uv or that hold other builds, so they wait for the second route.
_PIPS_ALONE = ("UV_EXTRA_INDEX_URL", "UV_FIND_LINKS", "UV_KEYRING_PROVIDER")


def index_url(variables: Variables) -> str:
    """The user's package index, or empty for the default one."""
    return split_index(variables.get("UV_DEFAULT_INDEX") or variables.get("UV_INDEX_URL") or "")[1]


def split_index(index: str) -> tuple[str, str]:
    """uv allows `name=url`."""
    named = re.match(r"([\w.-]+)=(.*)", index)
    return (named[1], named[2]) if named else ("", index)


def items_of(variables: Variables, name: str) -> list[str]:
    """The items of one of uv's lists."""
    items = variables.get(name, "").split(_LISTS[name].strip() or None)
    return [item.strip() for item in items if item.strip()]


def uv_variables(outer: Variables) -> dict[str, str]:
    """What to add to the user's variables for the first route.

    uv is given one file, or it would also obey any project that DSCI_HOME happens to lie in.
    """
    files = uv_files(outer)
    chosen = {"UV_CONFIG_FILE": str(files[0])} if files else {"UV_NO_CONFIG": "1"}
    gaps = pip_as_uv_variables(outer)
    if index_url(gaps) != NO_INDEX:
        gaps = {name: value for name, value in gaps.items() if name not in _PIPS_ALONE}
    for file in reversed(files[1:]):
        gaps |= read_uv_file(file)
    own = all_settings({**outer, **chosen})
    if index_url(own):
        gaps.pop("UV_DEFAULT_INDEX", None)
    if own.keys() & {"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"}:
        gaps = {name: value for name, value in gaps.items() if name not in PROXIES}
    added = {name: value for name, value in gaps.items() if not own.get(name)}
    return added | {name: value for name, value in chosen.items() if not outer.get(name)}


def all_settings(variables: Variables) -> dict[str, str]:
    """The variables, and what uv reads from its file. A proxy is under its upper-case name."""
    file = variables.get("UV_CONFIG_FILE")
    filed = read_uv_file(Path(file)) if file else {}
    if index_url(variables):
        filed.pop("UV_DEFAULT_INDEX", None)
    lower_case = {name: variables[name.lower()] for name in PROXIES if variables.get(name.lower())}
    settings = lower_case | {name: value for name, value in variables.items() if value} | filed
    for name in filed.keys() & variables.keys() - set(PROXIES):
        both = [*items_of(variables, name), filed[name]] if name in _LISTS else []
        settings[name] = _LISTS[name].join(both) if both else variables[name]
    return settings


def by_either_route(variables: Variables, reach: Callable[[Variables], T]) -> T:
    """Call `reach` with these variables and, if it fails, with pip's settings in place of uv's."""
    try:
        return reach(variables)
    except Failure as failure:
        pips = _pips_route(variables)
        # Unlike uv, pip trusts the system's certificates, even beside a bundle that was named.
        if _compared(pips) == _compared(variables) and "certificate" not in _all_of(failure):
            raise
        try:
            return reach({"SSL_CERT_DIR": SYSTEM_CERTIFICATES, **pips, "UV_SYSTEM_CERTS": "1"})
        except Failure as second:
            if _all_of(second) != _all_of(failure):
                failure.cause.detail += f"\nWith pip's settings: {second.cause.message}"
            raise failure from None


def _compared(variables: Variables) -> dict[str, str]:
    return all_settings(variables) | {"UV_CONFIG_FILE": "", "UV_NO_CONFIG": ""}


def _all_of(failure: Failure) -> str:
    return f"{failure.cause.message}\n{failure.cause.detail}"


def _pips_route(variables: Variables) -> dict[str, str]:
    route = {name: value for name, value in variables.items() if name not in (*_UV_SOURCES, "UV_CONFIG_FILE")}
    # Of a proxy's two spellings, uv prefers the upper case and pip the lower.
    route |= {name: route[name.lower()] for name in PROXIES if route.get(name.lower())}
    pips = pip_as_uv_variables(variables)
    if "HTTPS_PROXY" in pips:
        route = {name: value for name, value in route.items() if name.upper() not in PROXIES}
    # Without an index of pip's, a failure of the user's mirror would send the request to the public one.
    if not index_url(pips):
        own = all_settings(variables)
        route |= {name: own[name] for name in _UV_SOURCES if name in own}
    return route | pips | {"UV_NO_CONFIG": "1"}
