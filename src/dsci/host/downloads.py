"""Listing and fetching files, which uv has no command for, from wherever uv or pip would get them."""

import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from io import BufferedIOBase
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import requests
import urllib3
from packaging.utils import canonicalize_name
from pypi_simple import ACCEPT_ANY, PYPI_SIMPLE_ENDPOINT, DistributionPackage, Link, ProjectPage

from dsci.host.files import errors_naming, file_sha256
from dsci.host.network.session import open_session, proxy_for
from dsci.host.package_settings import (
    NETWORK_CURE,
    Variables,
    all_settings,
    by_either_route,
    index_url,
    items_of,
    split_index,
)
from dsci.model.errors import Failure

Files = list[DistributionPackage]


class _NotOffered(Failure):
    """The indexes answered, and lack the files."""


class Downloader:
    def __init__(self, variables: Variables) -> None:
        self._variables = variables

    def files_of(self, project: str, wanted: Callable[[DistributionPackage], bool] = bool) -> Files:
        """The wanted files that the user's indexes offer."""

        def ask(route: Variables) -> Files:
            if files := list(filter(wanted, _offered(all_settings(route), project))):
                return files
            raise _NotOffered(f"No index has such a file of {project}.")

        try:
            return by_either_route(self._variables, ask)
        except _NotOffered:
            return []

    def fetch(self, url: str, target: Path, sha256: str | Collection[str]) -> None:
        """`sha256` is the file's hash, or several that it may have, or empty if none is known."""
        allowed = sorted(filter(None, [sha256] if isinstance(sha256, str) else sha256))
        draft = target.with_name(f".{target.name}.part")
        try:
            by_either_route(self._variables, partial(_save, url, draft, f"Cannot download {target.name}"))
            if allowed and (found := file_sha256(draft)) not in allowed:
                right = allowed[0] if len(allowed) == 1 else "one of the lock's"
                raise Failure(f"{target.name} has the SHA-256 {found}, but it must be {right}.")
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)

    def check(self, url: str) -> None:
        """Fail as `fetch` would, if that can be seen from the start of a download."""

        def start(route: Variables) -> None:
            with _opened(url, "Cannot download from there", route):
                pass

        by_either_route(self._variables, start)


def _offered(settings: Variables, project: str) -> Files:
    """As in uv, the first index that has the project is the last that is asked."""
    name = canonicalize_name(project)
    files = [
        file
        for place in items_of(settings, "UV_FIND_LINKS")
        for file in _listed(settings, place, project)
        if canonicalize_name(file.project or "") == name
    ]
    others = [*items_of(settings, "UV_INDEX"), *items_of(settings, "UV_EXTRA_INDEX_URL")]
    for index in (*(split_index(index)[1] for index in others), index_url(settings) or PYPI_SIMPLE_ENDPOINT):
        found = _listed(settings, f"{index.rstrip('/')}/{name}/", project)
        files += found
        if found and not settings.get("UV_INDEX_STRATEGY", "").startswith("unsafe"):
            break
    return files


def _listed(settings: Variables, place: str, project: str) -> Files:
    """The files that a page links to, or that a folder holds."""
    if path := _local_path(place):
        if (page := path if path.is_file() else path / "index.html").is_file():
            return ProjectPage.from_html(project, page.read_bytes(), page.as_uri()).packages
        links = (Link(file.name, file.as_uri(), {}) for file in sorted(path.glob("*")))
        return [DistributionPackage.from_link(link, project) for link in links]
    with _explained(settings, place, f"Cannot ask the package index about {project}"):
        reply = open_session(settings).get(place, headers={"Accept": ACCEPT_ANY})
        if reply.status_code == requests.codes.not_found:
            return []
        reply.raise_for_status()
        return ProjectPage.from_response(reply, project).packages


def _save(url: str, target: Path, trouble: str, route: Variables) -> None:
    with _opened(url, trouble, route) as stream, errors_naming(target), target.open("wb") as out:
        shutil.copyfileobj(stream, out)


@contextmanager
def _opened(url: str, trouble: str, route: Variables) -> Iterator[BufferedIOBase | urllib3.HTTPResponse]:
    if path := _local_path(url):
        if not path.is_file():
            raise Failure(f"{trouble}: there is no {path}.")
        with path.open("rb") as file:
            yield file
        return
    settings = all_settings(route)
    # Some servers call a .tar.gz file gzip-encoded, and decoding it would change its hash.
    as_it_is = {"Accept-Encoding": "identity"}
    with (
        _explained(settings, url, trouble),
        open_session(settings).get(url, headers=as_it_is, stream=True) as reply,
    ):
        reply.raise_for_status()
        yield reply.raw


def _local_path(place: str) -> Path | None:
    if place.startswith("file:"):
        return Path(url2pathname(urlsplit(place).path))
    return None if "://" in place else Path(place).absolute()


@contextmanager
def _explained(settings: Variables, url: str, trouble: str) -> Iterator[None]:
    """Turn an error of the network into a Failure that names the server, the proxy and the setting."""
    try:
        yield
    # A ValueError is a page that is no index, such as a proxy's own.
    except (requests.RequestException, urllib3.exceptions.HTTPError, ValueError) as error:
        url = getattr(getattr(error, "request", None), "url", None) or url
        proxy = proxy_for(settings, url)
        where = _host(url) + (f" through the proxy {_host(proxy)}" if proxy else "")
        reason, cure = _reason_and_cure(error)
        raise Failure(f"{trouble}. Asking {where} gave: {reason}.", cure) from error


def _host(url: str) -> str:
    return url.rpartition("://")[2].rpartition("@")[2].partition("/")[0]


def _reason_and_cure(error: BaseException) -> tuple[str, str]:
    if isinstance(error, requests.HTTPError) and (reply := error.response) is not None:
        login = "Put the user and the password into its address, or into ~/.netrc."
        return f"HTTP {reply.status_code} {reply.reason}", login if reply.status_code == 401 else NETWORK_CURE
    # requests wraps the cause in three or four errors of its own.
    while inner := error.__cause__ or error.__context__:
        error = inner
    reason = str(getattr(error, "strerror", None) or error)
    if "CERTIFICATE_VERIFY_FAILED" in reason:
        reason = f"its certificate is not trusted ({getattr(error, 'verify_message', reason)})"
        return reason, "Set SSL_CERT_FILE to a file with the certificate of your network's authority."
    return reason, NETWORK_CURE
