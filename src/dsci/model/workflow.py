"""When and where GitHub runs a job."""

from dataclasses import dataclass
from typing import ClassVar

# A change to these can change any job, so they join every list of `paths`.
OWN_PATHS = (".dsci/**", ".github/deepspeed-ci.txt")
# GitHub takes a single branch or label in place of a list.
OneOrMore = tuple[str, ...] | str


@dataclass(frozen=True)
class PathFilter:
    """GitHub's `paths` or `paths-ignore`; with neither, every change matches."""

    paths: tuple[str, ...] = ()
    paths_ignore: tuple[str, ...] = ()
    # The branches that a pull request must go into. Empty means any.
    branches: OneOrMore = ()

    @property
    def all_paths(self) -> tuple[str, ...]:
        missing = (path for path in OWN_PATHS if path not in self.paths)
        return (*self.paths, *missing) if self.paths else ()


@dataclass(frozen=True)
class Input:
    """A field of the manual trigger, passed to the job as `option`. Empty means not given."""

    name: str
    # Empty for a field that only decides which others count.
    option: str
    description: str
    default: str | bool | float = ""
    # For a list to choose from: each label, with the option's value.
    choices: tuple[tuple[str, str], ...] = ()
    # Goes before the typed text, as in "transformers==".
    prefix: str = ""
    # The field only counts if the field of this name has this label.
    only_if: tuple[str, str] | None = None


@dataclass(frozen=True)
class Triggers:
    manual: bool = False
    inputs: tuple[Input, ...] = ()
    pull_request: PathFilter | None = None
    merge_queue: OneOrMore = ()
    schedule: str = ""
    # A push to one of these branches starts it.
    push: OneOrMore = ()
    # Job options for scheduled runs alone, such as ("--latest", "transformers").
    scheduled_options: tuple[str, ...] = ()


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
    # It may use {python}. `Job.container_for` gives the image of a run.
    image: str
    ports: tuple[int | str, ...] = ()
    volumes: tuple[str, ...] = ()
    options: tuple[str, ...] = ()


@dataclass(frozen=True)
class Workflow:
    name: str
    triggers: Triggers
    runner: OneOrMore
    container: Container | None = None
    gate: PathsGate | ChangesGate | None = None
    timeout_minutes: int | None = None
    permissions: tuple[tuple[str, str], ...] = (("contents", "read"),)
    # Debian packages that the runner gets before the job starts. A local run installs none.
    system_packages: tuple[str, ...] = ()
    checkout_lfs: bool = False
    # Variables that only make sense on the runner, such as its mount points.
    variables: tuple[tuple[str, str | int], ...] = ()
    cache_downloads: bool = False
    # More than one gives a matrix whose legs pass `--shard I/N`.
    shards: int = 1
    # The check's name, which branch protection refers to. Default: the job's. It may use {python}.
    check: str = ""
    # What GitHub shows for the workflow. Default: `name`.
    title: str = ""
    # Each Python of the job's `python_matrix` gets a runner and a check of its own.
    split_pythons: bool = False
    # Check out every commit, not only the last.
    checkout_history: bool = False
    # Why upstream's own file stays. Such a workflow is only described here, and never written.
    kept_because: str = ""
    # Pull requests run with `--changed`, by a map that scheduled runs record. Other runs test everything.
    selects_tests: bool = False
    # A red scheduled run goes on to `dsci bisect` for at most so long, and its issue names the culprit.
    bisect_minutes: int = 0
    # Scheduled runs record the map for `--changed`, also if pull requests do not use it.
    records_use: bool = False
    # Job options for the run that records the map, such as ("--ranks", "4").
    map_options: tuple[str, ...] = ()

    @property
    def has_use_map(self) -> bool:
        return self.records_use or self.selects_tests

    @property
    def file(self) -> str:
        return f".github/workflows/{self.name}.yml"
