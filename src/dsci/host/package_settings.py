"""Where the user's packages come from, as the variables that uv reads.

Every command gets uv's settings, with pip's in the gaps. `network/routes.py` has what is tried if those fail.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from dsci.host.network.pip_settings import pip_as_uv_variables, pip_variables
from dsci.host.network.uv_file import NO_INDEX, nearest_uv_file, read_uv_file, uv_files

Variables = Mapping[str, str]

NETWORK_CURE = (
    "UV_DEFAULT_INDEX names a mirror for Python packages, and DSCI_CONDA_CHANNEL one for toolchains. "
    "HTTPS_PROXY names a proxy, and NO_PROXY the hosts that need none."
)
CERTIFICATE_CURE = "Set SSL_CERT_FILE to a file with the certificate of your network's authority."
LOGIN_CURE = "Put the user and the password into the index's address, or into ~/.netrc."
_PROXY_ADDRESSES = {"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"}
PROXIES = {*_PROXY_ADDRESSES, "NO_PROXY"}
UV_SOURCES = ("UV_INDEX", "UV_EXTRA_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_FIND_LINKS")
CERTIFICATES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "SSL_CLIENT_CERT", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
    *("PIP_CERT", "PIP_CLIENT_CERT"),
)
SOURCES = (*UV_SOURCES, "PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS")
# It lists the variables that hold pip's settings because uv had none.
FROM_PIP = "DSCI_FROM_PIP"
# The variables that hold lists, with what separates their items.
_LISTS = {
    **dict.fromkeys(("UV_INDEX", "UV_EXTRA_INDEX_URL", "UV_INSECURE_HOST"), " "),
    **dict.fromkeys(("PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS"), " "),
    "UV_FIND_LINKS": ",",
    "SSL_CERT_DIR": ":",
}
# Images set these to places that stop uv or that hold other builds, so they wait for pip's own route.
_PIPS_ALONE = ("UV_EXTRA_INDEX_URL", "UV_FIND_LINKS", "UV_KEYRING_PROVIDER")


def index_url(variables: Variables) -> str:
    """The user's package index, or empty for the default one."""
    return split_index(variables.get("UV_DEFAULT_INDEX") or variables.get("UV_INDEX_URL") or "")[1]


def split_index(index: str) -> tuple[str, str]:
    """uv allows `name=url`."""
    named = re.match(r"([\w.-]+)=(.*)", index)
    return (named[1], named[2]) if named else ("", index)


def items_of(variables: Variables, name: str) -> list[str]:
    """The items of a list, or the one value of any other variable."""
    value = variables.get(name, "")
    items = value.split(_LISTS[name].strip() or None) if name in _LISTS else [value]
    return [item.strip() for item in items if item.strip()]


def joined(name: str, items: list[str]) -> str:
    return _LISTS.get(name, "").join(items)


def absolute_places(variables: Variables, typed_in: str = "") -> dict[str, str]:
    """The settings that name files or folders, in a form that holds in any other folder."""

    def absolute(name: str, item: str) -> str:
        place = split_index(item)[1] if name in SOURCES else item
        path = Path(typed_in, os.path.expanduser(place))
        if name in CERTIFICATES:
            return str(path.absolute())
        # As an address, because a space or a comma would split a list.
        return item.removesuffix(place) + path.absolute().as_uri() if os.path.exists(path) else item

    names = filter(variables.get, (*SOURCES, *CERTIFICATES))
    return {
        name: joined(name, [absolute(name, item) for item in items_of(variables, name)]) for name in names
    }


def uv_variables(outer: Variables) -> dict[str, str]:
    """What to add to the user's variables.

    uv is given one file, or it would also obey any project that DSCI_HOME happens to lie in. The settings of
    the other files become variables.
    """
    files = uv_files(outer)
    added = pip_variables(outer) | (
        {"UV_CONFIG_FILE": str(files[0].absolute())} if files else {"UV_NO_CONFIG": "1"}
    )
    added |= absolute_places({**outer, **added})
    for file in (*nearest_uv_file(outer), *files[1:]):
        added |= _gaps({**outer, **added}, read_uv_file(file))
    pips = pip_as_uv_variables({**outer, **added})
    if index_url(pips) != NO_INDEX:
        pips = {name: value for name, value in pips.items() if name not in _PIPS_ALONE}
    gaps = _gaps({**outer, **added}, pips)
    return added | gaps | ({FROM_PIP: " ".join(sorted(gaps))} if gaps else {})


def _gaps(variables: Variables, more: Variables) -> dict[str, str]:
    """What `more` adds to the settings. A list grows, and anything else that is set stays."""
    settings = all_settings(variables)
    taken = set(settings)
    if index_url(settings):
        taken |= {"UV_DEFAULT_INDEX", "UV_INDEX_URL"}
    if taken & _PROXY_ADDRESSES:
        taken |= PROXIES
    gaps = {name: value for name, value in more.items() if name not in taken}
    for name in more.keys() & taken & _LISTS.keys():
        if new := [item for item in items_of(more, name) if item not in items_of(settings, name)]:
            gaps[name] = joined(name, [*items_of(variables, name), *new])
    return gaps


def all_settings(variables: Variables) -> dict[str, str]:
    """The variables, and what uv reads from its file. A proxy is under its upper-case name, with a scheme."""
    lower_case = {name: variables.get(name.lower(), "") for name in PROXIES}
    settings = {name: value for name, value in (lower_case | dict(variables)).items() if value}
    file = variables.get("UV_CONFIG_FILE")
    for name, value in (read_uv_file(Path(file)) if file else {}).items():
        if name in _LISTS:
            settings[name] = joined(name, [*items_of(settings, name), value])
        # For a proxy, uv's file beats the variable.
        elif name in PROXIES or name not in settings:
            settings[name] = value
    bare = [name for name in settings.keys() & _PROXY_ADDRESSES if "://" not in settings[name]]
    return settings | {name: f"http://{settings[name]}" for name in bare}
