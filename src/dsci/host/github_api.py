"""A small client for GitHub's REST API. Whatever goes wrong is a Failure that holds no token."""

import os
import re
import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import suppress
from typing import TypeVar

import msgspec
import requests
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from dsci.model.errors import Failure

Reply = TypeVar("Reply")

# GitHub itself ends a filtered list of runs after 1,000.
_MOST_PAGES = 10
# POST is not among Retry's default methods, so an issue is never opened twice. A rate limit is not
# waited for: it can last an hour.
_RETRY = Retry(
    total=2,
    backoff_factor=0.2,
    status_forcelist=(500, 502, 503, 504),
    allowed_methods=Retry.DEFAULT_ALLOWED_METHODS | {"PATCH"},
    respect_retry_after_header=False,
    raise_on_status=False,
)


class _Complaint(msgspec.Struct):
    message: str


class GitHubRepository:
    """One repository's part of the API. All requests together get `seconds`."""

    def __init__(self, name: str, seconds: float) -> None:
        if not re.fullmatch(r"[\w-]+/[\w.-]+", name):
            raise Failure(f"{name!r} is not a repository.", "Set GITHUB_REPOSITORY to OWNER/NAME.")
        self._api = (os.environ.get("GITHUB_API_URL") or "https://api.github.com").rstrip("/")
        self._url = f"{self._api}/repos/{name}"
        self._token = (os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN") or "").strip()
        self._seconds = seconds
        self._deadline = time.monotonic() + seconds
        self._session = requests.Session()
        self._session.mount(self._api, HTTPAdapter(max_retries=_RETRY))
        self._session.headers["Accept"] = "application/vnd.github+json"
        # As a plain header, the token would lose to an entry in ~/.netrc.
        self._session.auth = self._sign

    def call(self, method: str, path: str, shape: type[Reply], body: object = None) -> Reply:
        return _decode(self._request(method, self._url + path, {}, body), shape)

    def pages(self, path: str, shape: type[Reply], query: Mapping[str, str]) -> Iterator[Reply]:
        response = self._request("GET", self._url + path, {**query, "per_page": "100"})
        yield _decode(response, shape)
        for _ in range(_MOST_PAGES - 1):
            if "next" not in response.links:
                return
            url = response.links["next"]["url"]
            if not url.startswith(f"{self._api}/"):
                raise Failure("GitHub's API put its next page on another server.")
            response = self._request("GET", url, {})
            yield _decode(response, shape)
        if "next" in response.links:
            raise Failure(f"GitHub's API has more than {_MOST_PAGES} pages of {path}.")

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self._token:
            request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def _request(
        self, method: str, url: str, query: Mapping[str, str], body: object = None
    ) -> requests.Response:
        outcome: Future[requests.Response] = Future()

        def send() -> None:
            try:
                outcome.set_result(
                    self._session.request(method, url, params=query, json=body, timeout=self._seconds)
                )
            except Exception as error:
                # Only the kind: the text of these errors can quote addresses and headers.
                outcome.set_exception(Failure(f"Cannot reach GitHub's API ({type(error).__name__})."))

        # requests only limits the silence between two bytes, so a reply that trickles would never end.
        sender = threading.Thread(target=send, daemon=True)
        sender.start()
        sender.join(self._deadline - time.monotonic())
        if not outcome.done():
            raise Failure(f"GitHub's API did not answer within {self._seconds:g} s.")
        response = outcome.result()
        if not response.ok:
            raise Failure(self._explain(response))
        return response

    def _explain(self, response: requests.Response) -> str:
        status, headers = response.status_code, response.headers
        exhausted = "retry-after" in headers or headers.get("x-ratelimit-remaining") == "0"
        if status == 429 or (status == 403 and exhausted):
            return f"GitHub's API rate limit is used up (HTTP {status})."
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            message = msgspec.json.decode(response.content, type=_Complaint).message
            if self._token:
                message = message.replace(self._token, "***")
            return f"GitHub's API answered HTTP {status}: {message[:200]!r}."
        return f"GitHub's API answered HTTP {status}."


def _decode(response: requests.Response, shape: type[Reply]) -> Reply:
    try:
        return msgspec.json.decode(response.content, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Failure(f"GitHub's API answered something unexpected: {error}.") from error
