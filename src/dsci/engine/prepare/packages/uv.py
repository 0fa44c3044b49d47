"""uv's command lines."""

from collections.abc import Iterable
from pathlib import Path

from uv import find_uv_bin

from dsci.engine.core.plan import Plan
from dsci.engine.core.run import NETWORK_TIMEOUT, Command, Run
from dsci.engine.prepare.sources.files import OFFLINE_CURE
from dsci.model.errors import Failure
from dsci.model.job import DEEPSPEED, TORCH_FAMILY, Job, Stack
from dsci.project.pins import input_comments, read_requirements, repositories, stack_input


def uv(*arguments: str | Path) -> Command:
    return [find_uv_bin(), "--no-progress", *arguments]


def install_command(plan: Plan, *arguments: str | Path) -> Command:
    return uv("pip", "install", "--python", plan.workspace.python, *index_options(plan), *arguments)


def index_options(plan: Plan) -> Command:
    options = plan.options
    if options.offline and options.wheelhouse:
        return ["--no-index", "--find-links", as_uri(options.wheelhouse)]
    links: Command = ["--find-links", as_uri(options.wheelhouse)] if options.wheelhouse else []
    return [*links, *stack_options(plan.stack)]


def stack_options(stack: Stack) -> Command:
    options = ["--exclude-newer", f"{stack.as_of}T23:59:59Z"] if stack.as_of else []
    if stack.torch_index:
        options += ["--torch-backend", stack.torch_index]
        # Their versions are exact, and PyTorch's index does not date all its files.
        options += [f"--exclude-newer-package={name}=false" for name in TORCH_FAMILY]
    return options


def compile_command(job: Job, stack: Stack, output: Path, folder: Path) -> Command:
    """Resolve a stack's input into a hashed lock. `write_compile_inputs` prepares `folder`."""
    return uv(
        *("pip", "compile", "--quiet", "--generate-hashes", "--no-header", "--no-annotate"),
        *("--no-emit-index-url", "--no-emit-find-links"),
        *(f"--no-emit-package={name}" for name in packages_from_source(job, stack)),
        *("--overrides", as_uri(folder / "overrides.txt"), "--excludes", as_uri(folder / "excludes.txt")),
        *("--output-file", output, stack_input(stack)),
    )


def packages_from_source(job: Job, stack: Stack) -> tuple[str, ...]:
    """These are in a stack's input only for their requirements."""
    companions = (repositories()[companion.name] for companion in job.companions)
    return (DEEPSPEED, *(item.package for item in companions if item.package and stack.name in item.commits))


def excluded_packages(job: Job, stack: Stack) -> tuple[str, ...]:
    return (*job.build.without, *(TORCH_FAMILY if stack.image_torch else ()))


def with_its_input(stack: Stack, resolved: Path) -> bytes:
    """The lock that uv wrote, headed by the input, so that a later edit of the input shows."""
    return input_comments(read_requirements(stack_input(stack))).encode() + resolved.read_bytes()


def write_compile_inputs(job: Job, stack: Stack, folder: Path) -> None:
    write_list(folder / "overrides.txt", stack.overrides)
    write_list(folder / "excludes.txt", excluded_packages(job, stack))


def write_list(path: Path, lines: Iterable[object]) -> Path:
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def as_uri(path: Path) -> str:
    """uv splits the paths of constraints, overrides and excludes at spaces, and --find-links at commas."""
    return path.as_uri()


def run_uv(run: Run, what: str, command: Command, conflict_cure: str = "") -> None:
    def attempt() -> Failure | None:
        finished = run.attempt(command, timeout=NETWORK_TIMEOUT)
        if finished.ok:
            return None
        offline_cure = OFFLINE_CURE if run.plan.options.offline else ""
        # Another attempt would find the same conflict.
        if "No solution found" in finished.text:
            return finished.failure(what, offline_cure or conflict_cure)
        raise finished.failure(what, offline_cure)

    if conflict := run.with_retries(attempt):
        raise conflict
