"""Listing and fetching files, which uv has no command for, from wherever uv or pip would get them."""

import os
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from io import BufferedIOBase
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit
from urllib.request import url2pathname

import requests
import urllib3
from packaging.utils import canonicalize_name
from pypi_simple import ACCEPT_ANY, PYPI_SIMPLE_ENDPOINT, DistributionPackage, Link, ProjectPage

from dsci.host.files import errors_naming, file_sha256
from dsci.host.network.routes import IndexLacks, by_any_route
from dsci.host.network.session import open_session, proxy_for
from dsci.host.network.uv_file import NO_INDEX
from dsci.host.package_settings import (
    CERTIFICATE_CURE,
    LOGIN_CURE,
    NETWORK_CURE,
    Variables,
    all_settings,
    index_url,
    items_of,
    joined,
    split_index,
)
from dsci.model.errors import Failure

T = TypeVar("T")
Files = list[DistributionPackage]


class Downloader:
    def __init__(self, variables: Variables) -> None:
        self._variables = variables
        self._last_route = variables

    def files_of(self, project: str, wanted: Callable[[DistributionPackage], bool] = bool) -> Files:
        """The wanted files that the user's indexes offer."""
        try:
            return self._by_any_route(partial(_offered, project, wanted))
        except IndexLacks:
            return []

    def fetch(self, url: str, target: Path, sha256: str | Collection[str]) -> None:
        """`sha256` is the file's hash, or several that it may have, or empty if none is known."""
        allowed = sorted(filter(None, [sha256] if isinstance(sha256, str) else sha256))
        draft = target.with_name(f".{target.name}.part")
        try:
            self._by_any_route(partial(_save, url, draft, f"Cannot download {target.name}"))
            if allowed and (found := file_sha256(draft)) not in allowed:
                right = allowed[0] if len(allowed) == 1 else "one of the lock's"
                raise Failure(f"{target.name} has the SHA-256 {found}, but it must be {right}.")
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)

    def check(self, url: str) -> None:
        """Fail as `fetch` would, if that can be seen from the start of a download."""

        def start(settings: Variables) -> None:
            with _opened(url, f"Cannot download {url.rpartition('/')[2]}", settings):
                pass

        self._by_any_route(start)

    def _by_any_route(self, reach: Callable[[Variables], T]) -> T:
        """The route that worked last comes first, because a firewall may let the others wait for minutes."""

        def remembering(route: Variables) -> T:
            result = reach(all_settings(route))
            self._last_route = route
            return result

        if self._last_route is not self._variables:
            with suppress(Failure):
                return remembering(self._last_route)
        return by_any_route(self._variables, remembering)


def without_dead_places(route: Variables) -> Variables:
    """pip passes over an index or a folder that does not answer, where uv would stop."""
    settings = all_settings(route)

    def answers(place: str, page: str = "") -> bool:
        if path := _local_path(place):
            return os.path.exists(path)
        with suppress(requests.RequestException):
            status = open_session(settings).get(f"{place.rstrip('/')}/{page}/" if page else place).status_code
            # An index may lack the project that it is asked about.
            return status < (500 if page else 400)
        return False

    alive = dict(route)
    for name, page in (("UV_EXTRA_INDEX_URL", "pip"), ("UV_FIND_LINKS", "")):
        alive.pop(name, None)
        if places := [place for place in items_of(route, name) if answers(place, page)]:
            alive[name] = joined(name, places)
    has_others = alive.keys() & {"UV_EXTRA_INDEX_URL", "UV_FIND_LINKS"}
    if has_others and not answers(index_url(settings) or PYPI_SIMPLE_ENDPOINT, "pip"):
        alive["UV_DEFAULT_INDEX"] = NO_INDEX
    return alive


def _offered(project: str, wanted: Callable[[DistributionPackage], bool], settings: Variables) -> Files:
    """From every folder of files, and from the first index that has any."""
    name = canonicalize_name(project)
    failures: list[Failure] = []

    def wanted_at(place: str) -> Files:
        try:
            listed = _listed(settings, place, project)
        except Failure as failure:
            failures.append(failure)
            return []
        return [file for file in listed if canonicalize_name(file.project or "") == name and wanted(file)]

    files = [file for place in items_of(settings, "UV_FIND_LINKS") for file in wanted_at(place)]
    others = [*items_of(settings, "UV_INDEX"), *items_of(settings, "UV_EXTRA_INDEX_URL")]
    for index in (*(split_index(index)[1] for index in others), index_url(settings)):
        # The public index is never asked in place of a mirror that failed.
        if index or not failures:
            files += (found := wanted_at(f"{(index or PYPI_SIMPLE_ENDPOINT).rstrip('/')}/{name}/"))
            if found and settings.get("UV_INDEX_STRATEGY") != "unsafe-best-match":
                break
    if not files:
        raise failures[0] if failures else IndexLacks(f"No index has such a file of {project}.")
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


def _save(url: str, target: Path, trouble: str, settings: Variables) -> None:
    with _opened(url, trouble, settings) as stream, errors_naming(target), target.open("wb") as out:
        shutil.copyfileobj(stream, out)


@contextmanager
def _opened(url: str, trouble: str, settings: Variables) -> Iterator[BufferedIOBase | urllib3.HTTPResponse]:
    if path := _local_path(url):
        if not path.is_file():
            raise Failure(f"{trouble}: there is no {path}.")
        with path.open("rb") as file:
            yield file
        return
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
        cure = LOGIN_CURE if reply.status_code == requests.codes.unauthorized else NETWORK_CURE
        return f"HTTP {reply.status_code} {reply.reason}", cure
    # requests wraps the cause in three or four errors of its own.
    while inner := error.__cause__ or error.__context__:
        error = inner
    reason = str(getattr(error, "strerror", None) or error)
    if "CERTIFICATE_VERIFY_FAILED" in reason:
        reason = f"its certificate is not trusted ({getattr(error, 'verify_message', reason)})"
        return reason, CERTIFICATE_CURE
    return reason, NETWORK_CURE
