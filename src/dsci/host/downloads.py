"""Fetching files and checking their hashes."""

from collections.abc import Mapping
from pathlib import Path

import requests
from pypi_simple import PYPI_SIMPLE_ENDPOINT, DistributionPackage, NoSuchProjectError, PyPISimple

from dsci.host.files import file_sha256
from dsci.host.package_settings import index_url
from dsci.model.errors import Failure

_TIMEOUT_SECONDS = 120


class Downloader:
    def __init__(self, variables: Mapping[str, str]) -> None:
        self._index = index_url(variables) or PYPI_SIMPLE_ENDPOINT
        self._session = requests.Session()
        self._session.verify = variables.get("REQUESTS_CA_BUNDLE") or variables.get("SSL_CERT_FILE") or True
        if proxy := variables.get("HTTPS_PROXY"):
            self._session.proxies["https"] = proxy

    def files_of(self, project: str) -> list[DistributionPackage]:
        """What the user's index offers."""
        try:
            page = PyPISimple(self._index, session=self._session).get_project_page(
                project, timeout=_TIMEOUT_SECONDS
            )
        except NoSuchProjectError:
            return []
        except requests.RequestException as error:
            raise Failure(f"Cannot ask the package index about {project}: {error}") from error
        return page.packages

    def fetch(self, url: str, target: Path, sha256: str) -> None:
        draft = target.with_name(f".{target.name}.part")
        try:
            with (
                self._session.get(url, stream=True, timeout=_TIMEOUT_SECONDS) as reply,
                draft.open("wb") as out,
            ):
                reply.raise_for_status()
                for block in reply.iter_content(1 << 20):
                    out.write(block)
            if (found := file_sha256(draft)) != sha256:
                raise Failure(f"{target.name} has the SHA-256 {found}, but it must be {sha256}.")
            draft.replace(target)
        except requests.RequestException as error:
            raise Failure(f"Cannot download {target.name}: {error}") from error
        finally:
            draft.unlink(missing_ok=True)
