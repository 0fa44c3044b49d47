"""What deepspeed-ci asks of a container engine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from dsci.engine.core.shell import Shell
from dsci.host.package_settings import all_settings
from dsci.remote.container.access import Access
from dsci.remote.place import Launch
from dsci.store.home import Home

# Installs its arguments, as a workflow's first step does.
INSTALL_SCRIPT = (
    "export DEBIAN_FRONTEND=noninteractive; apt-get -o Acquire::Retries=3 update && "
    'apt-get -o Acquire::Retries=3 install --yes --no-install-recommends ca-certificates "$@"'
)


def apt_proxies(shell: Shell) -> dict[str, str]:
    """apt reads only the lower-case names, and fetches over plain HTTP."""
    settings = all_settings(shell.variables)
    usual = settings.get("ALL_PROXY") or settings.get("HTTPS_PROXY") or settings.get("HTTP_PROXY", "")
    proxies = {name.lower(): settings.get(name, usual) for name in ("HTTP_PROXY", "HTTPS_PROXY")}
    return proxies | {"no_proxy": settings.get("NO_PROXY", "")} if usual else {}


@dataclass(frozen=True)
class Image:
    # As the user or the workflow wrote it, without a digest.
    name: str
    # As in "sha256:0f3a...". Packages that were added do not change it.
    digest: str
    # What the engine is told to run. A tag could move between two starts.
    reference: str
    # Where a compute node, which has its own store of images, loads it from.
    archive: Path | None = None


class Engine(Protocol):
    @property
    def program(self) -> str: ...

    def obtain(self, home: Home, shell: Shell, name: str) -> Image:
        """The image of this name, pulled only if it is not here."""

    def with_packages(self, home: Home, shell: Shell, image: Image, packages: Sequence[str]) -> Image:
        """A kept copy of the image with these Debian packages added."""

    def share_with_nodes(self, home: Home, shell: Shell, image: Image) -> Image: ...

    def load_on_node(self, image: Image) -> None: ...

    def start(
        self, image: Image, access: Access, arguments: Sequence[str], outer: Mapping[str, str], name: str = ""
    ) -> Launch:
        """A container with a `name` is the one that the user waits for, so it gets the terminal."""

    def remove(self, name: str) -> None:
        """End a container, even if the program that started it is gone."""
