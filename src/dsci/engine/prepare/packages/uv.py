"""uv's command lines."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from uv import find_uv_bin

from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import NETWORK_TIMEOUT, Arguments, Command, Shell
from dsci.engine.prepare.sources.files import OFFLINE_CURE
from dsci.host.network.routes import ANY_INDEX, IndexLacks, by_any_route
from dsci.host.package_settings import CERTIFICATE_CURE, LOGIN_CURE, NETWORK_CURE, Variables
from dsci.model.errors import Failure
from dsci.model.job import DEEPSPEED, TORCH_FAMILY, Job, Stack
from dsci.project.pins import Pins
from dsci.project.requirement_files import input_comments

# By what uv prints.
_NETWORK_CURES = {
    "CaUsedAsEndEntity": "Unlike pip, uv refuses a server's certificate that is its own authority. "
    "Name the host in UV_INSECURE_HOST, or fill a folder with `dsci wheelhouse` and run --offline.",
    "invalid peer certificate": CERTIFICATE_CURE,
    "401 Unauthorized": LOGIN_CURE,
    "403 Forbidden": NETWORK_CURE,
    "Failed to fetch": NETWORK_CURE,
}


def uv(*arguments: str | Path) -> Arguments:
    return [find_uv_bin(), "--no-progress", *arguments]


def install_command(plan: Plan, *arguments: str | Path) -> Command:
    return Command(uv("pip", "install", "--python", plan.workspace.python, *index_options(plan), *arguments))


def index_options(plan: Plan) -> Arguments:
    options = plan.options
    if options.offline and options.wheelhouse:
        return ["--no-index", "--find-links", as_uri(options.wheelhouse)]
    links = ["--find-links", as_uri(options.wheelhouse)] if options.wheelhouse else []
    return [*links, *stack_options(plan.stack)]


def stack_options(stack: Stack) -> Arguments:
    options = ["--exclude-newer", f"{stack.as_of}T23:59:59Z"] if stack.as_of else []
    if stack.torch_index:
        options += ["--torch-backend", stack.torch_index]
        # Their versions are exact, and PyTorch's index does not date all its files.
        options += [f"--exclude-newer-package={name}=false" for name in TORCH_FAMILY]
    return options


@dataclass(frozen=True)
class Resolution:
    """Resolving a stack's input into a hashed lock, with uv's files in `folder`."""

    pins: Pins
    job: Job
    stack: Stack
    wanted: Sequence[Requirement]
    folder: Path

    @property
    def output(self) -> Path:
        """uv keeps the versions that this file has already."""
        return self.folder / "resolved.txt"

    def write_inputs(self) -> None:
        write_list(self.folder / "input.txt", self.wanted)
        write_list(self.folder / "overrides.txt", self.stack.overrides)
        write_list(self.folder / "excludes.txt", excluded_packages(self.job, self.stack))

    def command(self, *options: str | Path) -> Command:
        folder = self.folder
        return Command(
            uv(
                *("pip", "compile", "--quiet", "--generate-hashes", "--no-header", "--no-annotate"),
                *("--no-emit-index-url", "--no-emit-find-links"),
                *(
                    f"--no-emit-package={name}"
                    for name in packages_from_source(self.pins, self.job, self.stack)
                ),
                *(
                    "--overrides",
                    as_uri(folder / "overrides.txt"),
                    "--excludes",
                    as_uri(folder / "excludes.txt"),
                ),
                *("--output-file", self.output, folder / "input.txt", *options),
            )
        )

    def lock(self) -> bytes:
        """What uv wrote, headed by the input, so that a later edit of the input shows."""
        return input_comments(self.wanted).encode() + self.output.read_bytes()


def packages_from_source(pins: Pins, job: Job, stack: Stack) -> tuple[str, ...]:
    """The packages that are in a stack's input only for their requirements."""
    companions = (pins.repository(companion.name) for companion in job.companions)
    return (DEEPSPEED, *(item.package for item in companions if item.package and stack.name in item.commits))


def excluded_packages(job: Job, stack: Stack) -> tuple[str, ...]:
    return (*job.build.without, *(TORCH_FAMILY if stack.image_torch else ()))


def write_list(path: Path, lines: Iterable[object]) -> Path:
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def as_uri(path: Path) -> str:
    """uv splits the paths of constraints, overrides and excludes at spaces, and --find-links at commas."""
    return path.as_uri()


def with_any_settings(shell: Shell, action: Callable[[Shell], object]) -> None:
    """Perform an action that runs uv, with whichever of pip's and uv's settings work."""

    def on(route: Variables) -> None:
        if route is not shell.variables and route.get("UV_INDEX_STRATEGY") == ANY_INDEX:
            from dsci.host.downloads import without_dead_places

            route = without_dead_places(route)
        action(replace(shell, variables=route))

    if shell.offline:
        action(shell)
    else:
        by_any_route(shell.variables, on, shell.log.say)


def run_uv(shell: Shell, what: str, command: Command, conflict_cure: str = "") -> None:
    def run_in(shell: Shell) -> None:
        finished = shell.attempt(command, timeout=NETWORK_TIMEOUT)
        if finished.ok:
            return
        cure = OFFLINE_CURE if shell.offline else _network_cure(finished.text)
        # uv finds no solution, too, if an index refuses the user.
        if "No solution found" not in finished.text or (cure and not shell.offline):
            raise finished.failure(what, cure)
        if "--exclude-newer" in command.arguments or re.search("exclude-newer|publish time", finished.text):
            _refuse_undated_index(shell, what, command, finished.text)
        cause = finished.failure(what).cause
        raise IndexLacks(cause.message, cure or conflict_cure, detail=cause.detail)

    def attempt() -> Failure | None:
        try:
            with_any_settings(shell, run_in)
        except IndexLacks as conflict:
            return conflict
        return None

    if conflict := shell.with_retries(attempt):
        raise conflict


def _network_cure(output: str) -> str:
    return next((cure for words, cure in _NETWORK_CURES.items() if words in output), "")


def _refuse_undated_index(shell: Shell, what: str, command: Command, conflict: str) -> None:
    """uv drops a file without an upload time as if it were too new. Only its warnings tell the two apart."""
    lines: list[str] = []
    talkative = replace(command, arguments=[word for word in command.arguments if word != "--quiet"])
    shell.attempt(talkative, timeout=NETWORK_TIMEOUT, listed=False, on_line=lines.append)
    undated = map(
        canonicalize_name, re.findall(r"`(\S+?)-\d\S*` is missing an upload date", "\n".join(lines))
    )
    if names := sorted(set(re.findall(r"[\w-]+", conflict)).intersection(undated)):
        raise IndexLacks(
            f"{what} needs the packages as of a date, but the index gives no upload times for {names[0]}.",
            "Use an index or mirror that gives them. Or run `dsci wheelhouse` on a machine that has one, "
            "and bring that folder here for --offline --wheelhouse.",
        )
