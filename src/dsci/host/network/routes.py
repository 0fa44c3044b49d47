"""pip and uv each have settings of their own, and either may be the one that works on a machine."""

import re
from collections.abc import Callable, Iterator
from typing import TypeVar

from dsci.host.network.pip_settings import pip_as_uv_variables
from dsci.host.package_settings import FROM_PIP, PROXIES, UV_SOURCES, Variables, all_settings, index_url
from dsci.model.errors import Failure

T = TypeVar("T")

SYSTEM_CERTIFICATES = "/etc/ssl/certs"
# The nearest that uv has to pip, which takes a package from whichever index has it.
ANY_INDEX = "unsafe-first-match"


class IndexLacks(Failure):
    """The index answered, and lacks what is wanted. Another attempt would find the same."""


def by_any_route(
    variables: Variables, reach: Callable[[Variables], T], say: Callable[[str], None] = lambda _: None
) -> T:
    """Call `reach` with these variables and, while it fails, with pip's settings and then uv's alone."""
    try:
        return reach(variables)
    except Failure as failure:
        shown = failure
    for name, route in _other_routes(variables, "certificate" in shown.cause.message + shown.cause.detail):
        say(f"Trying again with {name}.")
        try:
            return reach(route)
        except Failure as failure:
            got_further = isinstance(failure, IndexLacks) and not isinstance(shown, IndexLacks)
            if got_further and _index(route) == _index(variables):
                shown = failure
            elif failure.cause.message != shown.cause.message:
                shown.cause.detail += f"\nWith {name}: {failure.cause.message}"
    raise shown


def _other_routes(variables: Variables, was_distrusted: bool) -> Iterator[tuple[str, Variables]]:
    pips = _pips_route(variables)
    if was_distrusted or _compared(pips) != _compared(variables):
        # Unlike uv, pip trusts the system's certificates, even beside a bundle that was named.
        yield "pip's settings", {"SSL_CERT_DIR": SYSTEM_CERTIFICATES, **pips, "UV_SYSTEM_CERTS": "1"}
    # pip's index stays, or the request would go to the public one. Its timeout is not worth another try.
    harmless = {"UV_DEFAULT_INDEX", "UV_HTTP_TIMEOUT", "UV_INSECURE_HOST", "REQUESTS_CA_BUNDLE"}
    if from_pip := set(variables.get(FROM_PIP, "").split()) - harmless:
        yield "uv's settings", {name: value for name, value in variables.items() if name not in from_pip}


def _index(variables: Variables) -> str:
    return index_url(all_settings(variables))


def _compared(variables: Variables) -> dict[str, str]:
    return all_settings(variables) | {"UV_CONFIG_FILE": "", "UV_NO_CONFIG": ""}


def _pips_route(variables: Variables) -> dict[str, str]:
    route = {name: value for name, value in variables.items() if name not in (*UV_SOURCES, "UV_CONFIG_FILE")}
    # Of a proxy's two spellings, uv prefers the upper case and pip the lower.
    route |= {name: route[name.lower()] for name in PROXIES if name.lower() in route}
    if exempt := route.get("NO_PROXY"):
        # Only pip understands a port after a host.
        route["NO_PROXY"] = ",".join(re.sub(r"^([^:]+):\d+\s*$", r"\1", host) for host in exempt.split(","))
    pips = pip_as_uv_variables(variables)
    if "HTTPS_PROXY" in pips:
        route = {name: value for name, value in route.items() if name.upper() not in PROXIES}
    if pips.keys() & {"UV_EXTRA_INDEX_URL", "UV_FIND_LINKS"}:
        route["UV_INDEX_STRATEGY"] = ANY_INDEX
    # Without an index of pip's, a failure of the user's mirror would send the request to the public one.
    if not index_url(pips):
        own = all_settings(variables)
        route |= {name: own[name] for name in UV_SOURCES if name in own}
    return route | pips | {"UV_NO_CONFIG": "1"}
