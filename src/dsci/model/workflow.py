"""When and where GitHub runs a job."""

from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True)
class PathFilter:
    """GitHub's `paths` or `paths-ignore`; with neither, every change matches."""

    paths: tuple[str, ...] = ()
    paths_ignore: tuple[str, ...] = ()


@dataclass(frozen=True)
class Input:
    """A text field of the manual trigger, passed to the job as `option`. Empty means not given."""

    name: str
    option: str
    description: str


@dataclass(frozen=True)
class Triggers:
    manual: bool = False
    inputs: tuple[Input, ...] = ()
    pull_request: PathFilter | None = None
    merge_queue: tuple[str, ...] = ()
    schedule: str = ""


@dataclass(frozen=True)
class PathsGate:
    """Skip the job when every changed file is ignored."""

    session: ClassVar[str] = "check_paths"
    output: ClassVar[str] = "should_run"

    ignore: tuple[str, ...]
    ignore_on_pull_requests: tuple[str, ...] = ()
    runner: str = "ubuntu-latest"


@dataclass(frozen=True)
class ChangesGate:
    """Skip a scheduled run when the last green run tested the same commit."""

    session: ClassVar[str] = "check_changes"
    output: ClassVar[str] = "has_changes"

    runner: str = "ubuntu-latest"


@dataclass(frozen=True)
class Container:
    image: str
    ports: tuple[int, ...] = ()
    volumes: tuple[str, ...] = ()
    options: tuple[str, ...] = ()


@dataclass(frozen=True)
class Workflow:
    name: str
    triggers: Triggers
    runner: tuple[str, ...]
    container: Container | None = None
    gate: PathsGate | ChangesGate | None = None
    timeout_minutes: int | None = None
    permissions: tuple[tuple[str, str], ...] = (("contents", "read"),)
    # Debian packages that the runner gets before the job starts. A local run installs none.
    system_packages: tuple[str, ...] = ()
    checkout_lfs: bool = False
    # Variables that only make sense on the runner, such as its mount points.
    variables: tuple[tuple[str, str], ...] = ()
    cache_downloads: bool = False
    # More than one gives a matrix whose legs pass `--shard I/N`.
    shards: int = 1

    @property
    def file(self) -> str:
        return f".github/workflows/{self.name}.yml"
