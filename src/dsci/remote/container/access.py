"""What of the host a container gets: folders, variables and devices. Paths are the same on both sides."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote

import platformdirs
from uv import find_uv_bin

from dsci.engine.core.plan import Plan
from dsci.host.git import Git
from dsci.host.package_data import DATA, PACKAGE
from dsci.host.package_settings import CERTIFICATES, SOURCES, all_settings, items_of, split_index
from dsci.host.variables import clean_variables
from dsci.model.errors import Failure
from dsci.model.source import Checkout, GitRef
from dsci.model.workflow import Container

# Everything else, above all PATH and the compilers, must be the image's own.
_PASSED = re.compile(
    r"DSCI_.*|UV_.*|PIP_.*|HF_.*|HUGGING_?FACE_.*|TRANSFORMERS_.*|(NCCL|GLOO)_.*|(?i:(https?|all|no)_proxy)"
    r"|SSL_CERT_(FILE|DIR)|SSL_CLIENT_CERT|(REQUESTS|CURL)_CA_BUNDLE"
    r"|GIT_SSL_CAINFO|GIT_CONFIG_(COUNT|KEY_\d+|VALUE_\d+)"
    r"|(CUDA|ROCR|HIP|HABANA|ASCEND_RT)_VISIBLE_(DEVICES|MODULES)|ZE_AFFINITY_MASK"
    r"|CUDA_DEVICE_ORDER|OMP_NUM_THREADS"
    r"|CI|GITHUB_(ACTIONS|EVENT_NAME|REPOSITORY)|TERM|(NO|FORCE)_COLOR"
)
_NAMES_WHAT_IS_READ = (
    "DSCI_SESSIONS",
    "DSCI_REQUIREMENTS",
    "UV_CONFIG_FILE",
    "GIT_SSL_CAINFO",
    *CERTIFICATES,
)
_NAMES_WHAT_IS_WRITTEN = (
    *("DSCI_SCRATCH", "UV_CACHE_DIR", "UV_PYTHON_INSTALL_DIR"),
    *("HF_HUB_CACHE", "HF_DATASETS_CACHE", "TRANSFORMERS_CACHE"),
)
_FILES_IN_HOME = {"GIT_CONFIG_GLOBAL": "~/.gitconfig", "NETRC": "~/.netrc"}
_ASSIGNS = ("-e", "--env")
_TRANSLATED = ("--shm-size", "--gpus", "--device", *_ASSIGNS)
# A fixed name would keep a second run from starting, and only some runs have a terminal.
_RUNNERS_OWN = (
    "--name",
    "--rm",
    "-it",
    "-i",
    "-t",
    "--interactive",
    "--tty",
    "--network",
    "--net",
    "--entrypoint",
)
# Docker's default of 64 MiB does not hold one rank.
_LEAST_SHARED_MEMORY_GIB = 2


@dataclass(frozen=True)
class Mount:
    source: Path
    target: Path
    writable: bool

    def option(self) -> str:
        """Every engine reads this as CSV, so quotes keep a comma in a path."""
        fields = ["type=bind", f"source={self.source}", f"destination={self.target}"]
        quoted = [
            '"{}"'.format(text.replace('"', '""')) if {",", '"'} & set(text) else text for text in fields
        ]
        return "--mount=" + ",".join(quoted if self.writable else [*quoted, "ro"])


@dataclass(frozen=True)
class Access:
    mounts: tuple[Mount, ...]
    workdir: Path
    # Variables of the job's own that pass too.
    names: tuple[str, ...]
    # The workflow's variables, and those that say where the host's files are.
    assigned: Mapping[str, str]
    shared_memory: str
    gpus: str
    devices: tuple[str, ...]
    # The rest of the workflow's options, which are Docker's.
    docker_options: tuple[str, ...]

    def variables(self, outer: Mapping[str, str]) -> dict[str, str]:
        kept = clean_variables(outer)[0]
        return {name: value for name, value in kept.items() if _PASSED.fullmatch(name) or name in self.names}

    @property
    def needs_dockers_runtime(self) -> bool:
        """Such as Habana's, which is registered with Docker under that name."""
        return any(option.startswith("--runtime") for option in self.docker_options)

    def without_devices(self) -> "Access":
        runtime = ("--runtime", "--privileged", "--group-add")
        options = tuple(option for option in self.docker_options if not option.startswith(runtime))
        return replace(self, gpus="", devices=(), docker_options=options)


def access_for(plan: Plan) -> Access:
    container = plan.job.container_for(plan.stack, plan.python) or Container("")
    options = _split_options(container.options)
    sizes = [value for name, value in options if name == "--shm-size"]
    locations = _locations(plan)
    access = Access(
        mounts=fewest_mounts([*_own_mounts(plan, locations), *_volumes(container)]),
        workdir=plan.project.typed_in if plan.project.checkout else plan.home.root,
        names=(*dict(plan.job.default_variables), *(data.variable for data in plan.job.needs.data)),
        assigned=dict(value.partition("=")[::2] for name, value in options if name in _ASSIGNS) | locations,
        shared_memory=sizes[-1]
        if sizes
        else f"{max(plan.job.needs.shared_memory_gib, _LEAST_SHARED_MEMORY_GIB)}g",
        # A job whose workflow has no container needs its GPUs in a named image too.
        gpus=dict(options).get("--gpus", "all" if plan.runs_on.needs_cuda_toolkit else ""),
        devices=tuple(value for name, value in options if name == "--device")
        or (() if "--runtime" in dict(options) else plan.runs_on.files),
        docker_options=tuple(
            f"{name}={value}" if value else name
            for name, value in options
            if name not in (*_TRANSLATED, *_RUNNERS_OWN)
        ),
    )
    return access if plan.runs_on.device else access.without_devices()


def make_writable_folders(access: Access) -> None:
    """Docker would make them itself, for root."""
    for mount in access.mounts:
        if mount.writable and not mount.source.exists():
            mount.source.mkdir(parents=True)


def fewest_mounts(mounts: list[Mount]) -> tuple[Mount, ...]:
    """Outermost first, less those inside one of their kind: uv cannot link from one mount to another."""
    kept: list[Mount] = []
    # Where one target is wanted twice, writing wins.
    by_target = {mount.target: mount for mount in sorted(mounts, key=lambda mount: mount.writable)}
    for mount in sorted(by_target.values(), key=lambda mount: len(mount.target.parts)):
        around = [other for other in kept if mount.target.is_relative_to(other.target)]
        if around:
            nearest = around[-1]
            same_files = nearest.source / mount.target.relative_to(nearest.target) == mount.source
            if same_files and nearest.writable == mount.writable:
                continue
        kept.append(mount)
    return tuple(kept)


def users_options() -> list[str]:
    try:
        return shlex.split(os.environ.get("DSCI_CONTAINER_OPTIONS", ""))
    except ValueError as error:
        raise Failure(f"Cannot read DSCI_CONTAINER_OPTIONS: {error}.") from error


def _split_options(lines: tuple[str, ...]) -> list[tuple[str, str]]:
    """Each option with its value, whether a space or = stands between them."""
    pairs: list[tuple[str, str]] = []
    for word in shlex.split(" ".join(lines)):
        if word.startswith("-") or not pairs:
            name, _, value = word.partition("=")
            pairs.append((name, value))
        else:
            pairs[-1] = (pairs[-1][0], word)
    return pairs


def _locations(plan: Plan) -> dict[str, str]:
    """The container has another HOME, so nothing may be left to a default below that."""
    models = os.environ.get("HF_HOME") or platformdirs.user_cache_dir("huggingface")
    locations = {"DSCI_HOME": str(plan.home.root), "HF_HOME": os.path.abspath(os.path.expanduser(models))}
    for name, usual in _FILES_IN_HOME.items():
        if os.path.isfile(file := os.environ.get(name) or os.path.expanduser(usual)):
            locations[name] = os.path.abspath(file)
    return locations


def _own_mounts(plan: Plan, locations: Mapping[str, str]) -> Iterator[Mount]:
    variables = all_settings(clean_variables(os.environ)[0])
    written = [locations["DSCI_HOME"], locations["HF_HOME"], *map(variables.get, _NAMES_WHAT_IS_WRITTEN)]
    written += os.environ.get("DSCI_CONTAINER_MOUNTS", "").split(os.pathsep)
    for name in filter(None, written):
        path = Path(os.path.abspath(plan.project.typed_in / os.path.expanduser(name)))
        yield Mount(path, path, writable=True)
    read: list[str | Path | None] = [PACKAGE, DATA / "sessions", DATA / "requirements", find_uv_bin()]
    read += [plan.options.wheelhouse, plan.options.replay, *map(locations.get, _FILES_IN_HOME)]
    for name in (*_NAMES_WHAT_IS_READ, *(data.variable for data in plan.job.needs.data)):
        read += items_of(variables, name)
    read += _local_folders(split_index(place)[1] for name in SOURCES for place in items_of(variables, name))
    for place in filter(None, (*read, *_repositories(plan))):
        if (path := Path(os.path.abspath(place))).exists():
            yield Mount(path, path, writable=False)


def _repositories(plan: Plan) -> Iterator[Path]:
    remotes = [plan.companion_remote(companion) for companion in plan.companions]
    folders = [plan.project.checkout] if plan.project.checkout else []
    if isinstance(plan.source, Checkout):
        folders.append(plan.source.path)
    elif isinstance(plan.source, GitRef):
        remotes.append(plan.source)
    for folder in (*folders, *_local_folders(remote.url for remote in remotes)):
        yield folder
        # A worktree keeps its history in the main checkout.
        if (folder / ".git").is_file():
            yield folder / (Git(folder).ask("rev-parse", "--git-common-dir") or "")


def _local_folders(addresses: Iterable[str]) -> list[Path]:
    return [
        Path(unquote(url.removeprefix("file://"))) for url in addresses if url.startswith(("file://", "/"))
    ]


def _volumes(container: Container) -> Iterator[Mount]:
    """Those of the workflow's volumes that this machine has. The others belong to its runner alone."""
    for volume in container.volumes:
        source, target, mode = [*volume.split(":"), "", ""][:3]
        if target and os.path.isabs(source) and os.path.exists(source):
            yield Mount(Path(source), Path(target), writable="ro" not in mode.split(","))
