"""HTTP with the proxies, certificates and passwords that uv would use."""

import os
import re
import shutil
import ssl
import subprocess
from contextlib import suppress
from functools import cached_property
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import msgspec
import requests
import urllib3
from requests.adapters import HTTPAdapter
from requests.auth import HTTPBasicAuth
from requests.utils import get_netrc_auth
from uv import find_uv_bin

from dsci.host.package_settings import UV_SOURCES, Variables, items_of, split_index

# To connect, and between two bytes.
_LEAST_TIMEOUTS = (30, 120)
_SECONDS_FOR_A_PASSWORD = 60
_REFUSED = (401, 403)


def open_session(settings: Variables) -> requests.Session:
    session = requests.Session()
    for scheme in ("http://", "https://"):
        session.mount(scheme, _Adapter(settings))
    return session


def proxy_for(settings: Variables, url: str) -> str:
    """Empty for a direct connection."""
    parts = urlsplit(url)
    proxy = settings.get(f"{parts.scheme.upper()}_PROXY") or settings.get("ALL_PROXY", "")
    exempt = settings.get("NO_PROXY", "").lower().replace(",", " ").split()
    return "" if any(_covers(entry, parts.hostname or "") for entry in exempt) else proxy


def _covers(entry: str, host: str) -> bool:
    """requests has other rules for NO_PROXY than uv, and changes os.environ to apply them."""
    with suppress(ValueError):
        return ip_address(host) in ip_network(entry, strict=False)
    return entry == "*" or f".{host}".endswith(f".{entry.lstrip('.')}")


class _HelperAnswer(msgspec.Struct):
    headers: dict[str, list[str]]


class _Adapter(HTTPAdapter):
    """It decides for each request, since a redirect may lead to a host with other rules."""

    def __init__(self, settings: Variables) -> None:
        super().__init__()
        self._settings = settings

    def send(self, request: requests.PreparedRequest, *_: Any, **options: Any) -> requests.Response:
        settings, url = self._settings, request.url or ""
        proxy, timeout = proxy_for(settings, url), settings.get("UV_HTTP_TIMEOUT", "")
        certificate = settings.get("SSL_CLIENT_CERT", "")
        options |= {
            "proxies": {"all": proxy} if proxy else {},
            "verify": not self._is_exempt_from_tls(url),
            "cert": certificate if os.path.exists(certificate) else None,
            "timeout": tuple(
                max(least, int(timeout) if timeout.isdigit() else 0) for least in _LEAST_TIMEOUTS
            ),
        }
        # requests took it from this process's own variables, after a redirect.
        request.headers.pop("Proxy-Authorization", None)
        index, user, password = self._login_for(url)
        if user or password:
            HTTPBasicAuth(user.encode(), password.encode())(request)
        reply = super().send(request, **options)
        if reply.status_code in _REFUSED and not password and self._sign_from_a_store(request, index, user):
            reply.close()
            return super().send(request, **options)
        return reply

    def build_connection_pool_key_attributes(
        self, request: requests.PreparedRequest, verify: Any, cert: Any = None
    ) -> Any:
        host, pool = super().build_connection_pool_key_attributes(request, verify, cert)
        if verify and host["scheme"] == "https":
            pool["ssl_context"] = self._trust
        return host, pool

    def proxy_manager_for(self, proxy: str, **options: Any) -> Any:
        if proxy.startswith("https://"):
            options["proxy_ssl_context"] = self._trust
        return super().proxy_manager_for(proxy, **options)

    @cached_property
    def _trust(self) -> ssl.SSLContext:
        """The system's authorities and the user's. requests adds the public ones."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_default_certs()
        folders = items_of(self._settings, "SSL_CERT_DIR")
        # Unlike OpenSSL, uv reads each file of a folder, whatever its name.
        files = {os.path.realpath(file) for folder in folders for file in Path(folder).glob("*")}
        for file in (self._settings.get("SSL_CERT_FILE", ""), *files):
            with suppress(OSError):
                context.load_verify_locations(file)
        return context

    def _is_exempt_from_tls(self, url: str) -> bool:
        asked = urlsplit(url)
        for host in items_of(self._settings, "UV_INSECURE_HOST"):
            named = urlsplit(host if "://" in host else f"//{host}")
            if host == "*" or (named.hostname == asked.hostname and named.port in (None, asked.port or 443)):
                urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
                return True
        return False

    def _login_for(self, url: str) -> tuple[str, str, str]:
        """The index on that server, its user and its password. An index's links to its files carry none."""
        settings = self._settings
        indexes = [index for name in UV_SOURCES for index in items_of(settings, name)]
        logins = []
        for name, index in map(split_index, (url, *indexes)):
            parts, prefix = urlsplit(index), "UV_INDEX_" + re.sub(r"\W", "_", name).upper()
            user = settings.get(f"{prefix}_USERNAME") or unquote(parts.username or "")
            password = settings.get(f"{prefix}_PASSWORD") or unquote(parts.password or "")
            if (user or password) and _server(index) == _server(url):
                logins.append((_server(index) + parts.path, user, password))
        # One server may hold several indexes, each with a login of its own.
        asked = _server(url) + urlsplit(url).path
        logins.sort(key=lambda login: not asked.startswith(login[0].removesuffix("/").removesuffix("simple")))
        return logins[0] if logins else (asked, "", "")

    def _sign_from_a_store(self, request: requests.PreparedRequest, index: str, user: str) -> bool:
        """With a password from ~/.netrc, from `uv auth login`, or from the program `keyring`."""
        # For an address without a user, requests has tried that file already.
        if user and (login := get_netrc_auth(index)):
            HTTPBasicAuth(*(word.encode() for word in login))(request)
            return True
        question = msgspec.json.encode({"uri": request.url}).decode()
        answer = self._ask([find_uv_bin(), "auth", "helper", "--protocol=bazel", "get"], question)
        with suppress(msgspec.DecodeError, LookupError):
            headers = msgspec.json.decode(answer, type=_HelperAnswer).headers
            request.headers["Authorization"] = headers["Authorization"][0]
            return True
        keyring = shutil.which("keyring", path=self._settings.get("PATH"))
        if not (keyring and user and self._settings.get("UV_KEYRING_PROVIDER") == "subprocess"):
            return False
        for service in (index, urlsplit(index).netloc):
            if password := self._ask([keyring, "get", service, user]):
                HTTPBasicAuth(user.encode(), password.encode())(request)
                return True
        return False

    def _ask(self, command: list[str], given: str = "") -> str:
        with suppress(subprocess.SubprocessError):
            options: dict[str, Any] = {"env": self._settings, "timeout": _SECONDS_FOR_A_PASSWORD}
            done = subprocess.run(command, input=given, capture_output=True, text=True, check=True, **options)
            return str(done.stdout).removesuffix("\n")
        return ""


def _server(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2].lower()}"
