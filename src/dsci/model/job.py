"""What a job is. The run, `--dry-run`, the workflows, `doctor` and `affected` all read this."""

from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal

from dsci.model.errors import Failure
from dsci.model.workflow import Container, Workflow

# The name of a row in `dsci.accelerators.table`, such as cpu or cuda.
Accelerator = str
Variables = tuple[tuple[str, str], ...]

DEEPSPEED = "deepspeed"
# These are built against one torch, so they are only ever taken together.
TORCH_FAMILY = ("torch", "torch-npu", "torchaudio", "torchvision", "triton")
PYTHONS = ("3.10", "3.11", "3.12", "3.13")


@dataclass(frozen=True)
class Stack:
    """One named set of pins. Its packages are in `requirements/stacks/<pins>.in`."""

    name: str
    pins: str
    deepspeed: str
    pythons: tuple[str, ...] = PYTHONS
    # The DeepSpeed versions it can run, as a version specifier.
    serves: str = ""
    # With a date there is no lock: what the pins leave open is resolved as of that day.
    as_of: str = ""
    # PyTorch's own index for the torch family, by uv's name for it, such as "cu126".
    torch_index: str = ""
    # The torch comes with the runner's image, and must be this version.
    image_torch: str = ""
    # Pins that win over what DeepSpeed's requirements say about the same package.
    overrides: tuple[str, ...] = ()
    # Its image, where that is not the workflow's.
    image: str = ""
    # The pins that a rehearsal takes from the default index, because this stack's torch is a vendor's or an
    # image's. Naming its own `pins` here rehearses the very versions that the device gets.
    rehearsal_pins: str = ""
    # Packages that a rehearsal does without, because importing them takes a device.
    rehearsal_without: tuple[str, ...] = ()


@dataclass(frozen=True)
class DataFolder:
    """A folder that the user names in `variable`, and what it must hold."""

    variable: str
    entries: tuple[str, ...]


@dataclass(frozen=True)
class Needs:
    """What the machine must have. It is all checked before anything is installed."""

    accelerator: Accelerator = "cpu"
    # The devices of the workflow's runner. One is enough; fewer lower the xdist workers.
    devices: int = 1
    programs: tuple[str, ...] = ()
    shared_memory_gib: float = 0
    direct_io: bool = False
    data: tuple[DataFolder, ...] = ()
    # Variables with these prefixes are taken from an interactive shell, where vendor toolkits set them.
    profile_variables: tuple[str, ...] = ()


@dataclass(frozen=True)
class Build:
    """How DeepSpeed is built and installed."""

    extras: tuple[str, ...] = ()
    # Requirements of those extras to leave out.
    without: tuple[str, ...] = ()
    all_ops: bool = False
    # Variables that switch off one op each when `all_ops` is set.
    disabled: tuple[str, ...] = ()
    # Build for this accelerator even on a machine without one.
    target: Accelerator | None = None
    architectures: tuple[str, ...] = ()
    # Ops that the tests compile on demand; they are compiled side by side beforehand.
    jit_ops: tuple[str, ...] = ()
    # Without it the tests of async_io skip themselves, even if the machine has its own libaio-dev.
    libaio: bool = True


@dataclass(frozen=True)
class NativeBuild:
    """A companion's compiled extensions, which need an nvcc of exactly torch's CUDA version."""

    modules: tuple[str, ...]
    variables: Variables = ()
    # For commits whose setup.py does not read those variables.
    arguments: tuple[str, ...] = ()


@dataclass(frozen=True)
class Companion:
    """Another repository that the job uses, pinned in `requirements/git.toml`."""

    name: str
    install: bool = True
    extras: tuple[str, ...] = ()
    native: NativeBuild | None = None
    # The variable that tells DeepSpeed where its checkout is.
    path_variable: str = ""
    # DeepSpeed's modules that it imports. A source without them is refused before any install.
    imports: tuple[str, ...] = ()
    submodules: bool = True


@dataclass(frozen=True)
class Ignore:
    path: str
    reason: str


@dataclass(frozen=True)
class KnownFailure:
    """Exceptions with this text in their first line are expected on GPUs of this compute capability."""

    message: str
    capability: str
    reason: str


@dataclass(frozen=True)
class MultiDeviceTest:
    """A test function that needs this many devices, and fails rather than skips with fewer."""

    name: str
    devices: int = 2


@dataclass(frozen=True)
class Pick:
    """The test files of this name, wherever they are. `tests` narrows them, as an expression for `-k`."""

    file: str
    tests: str = ""


@dataclass(frozen=True)
class Phase:
    """An action: one pytest run. Targets and ignores are relative to `folder`."""

    needs_deepspeed: ClassVar[bool] = True

    name: str
    targets: tuple[str, ...]
    project: str = DEEPSPEED
    folder: str = "tests"
    marker: str = ""
    workers: int = 0
    forked: bool = False
    arguments: tuple[str | float, ...] = ()
    # Which of conftest.py's `--torch_ver` and `--cuda_ver` to pass.
    check_versions: tuple[Literal["torch", "cuda"], ...] = ()
    ignores: tuple[Ignore, ...] = ()
    known_failures: tuple[KnownFailure, ...] = ()
    multi_device_tests: tuple[MultiDeviceTest, ...] = ()
    # A folder beside the job's file. Its files are copied into `folder`, for a project that lacks such tests.
    added_tests: str = ""
    # Up to this many failed tests get one more try; more than that is breakage, not flakiness.
    retry_limit: int = 10
    # Of the targets' tests, run only these. The user's own `-k` narrows them further.
    picks: tuple[Pick, ...] = ()
    # It is green even if all its tests skip, as long as another phase passes one.
    may_only_skip: bool = False

    @property
    def words(self) -> list[str]:
        """`arguments` as pytest gets them."""
        return [str(argument) for argument in self.arguments]


@dataclass(frozen=True)
class RunCommand:
    """An action: a program that must exit with 0. The virtualenv's programs come first on its PATH."""

    name: str
    arguments: tuple[str | float, ...]
    project: str = DEEPSPEED
    folder: str = ""
    variables: Variables = ()
    # Without this, no compiler is looked for, and nothing is built or installed beyond the lock.
    needs_deepspeed: bool = False
    # It runs in a git repository of its own, with every file committed. What it changes becomes a patch.
    needs_git: bool = False
    timeout: float = 3600
    # A rehearsal leaves it out, and says so.
    needs_device: bool = False
    # Its limit of open files is raised to this, as far as the machine allows.
    open_files: int = 0
    # It must print a Markdown table, with this word before each row. The report shows the table.
    table_tag: str = ""
    # With `--changed`, these arguments take the place of `arguments`, and the changed files follow them.
    for_files: tuple[str, ...] = ()
    # The exit status with which it says that it could not get ready, as when it has no network.
    unready_status: int = 0
    # A path from the project's root. In a tree that lacks it, the command is left out and a note says so.
    only_with: str = ""


@dataclass(frozen=True)
class BuildSdist:
    """An action: DeepSpeed's sdist, built with the stack's own `build` and setuptools."""

    needs_deepspeed: ClassVar[bool] = False
    project: ClassVar[str] = DEEPSPEED

    name: str = "sdist"
    variables: Variables = ()
    # Packages that the virtualenv must not have, because the build is to do without them.
    without: tuple[str, ...] = ()
    # The sdist's version must be exactly that of version.txt.
    is_release: bool = False


@dataclass(frozen=True)
class CheckReleaseTag:
    """An action: the source is the commit of a tag `vX`, and version.txt says X."""

    needs_deepspeed: ClassVar[bool] = False
    project: ClassVar[str] = DEEPSPEED

    name: str = "tag"


@dataclass(frozen=True)
class CheckSignOffs:
    """An action: every commit that the checkout adds to `base` is signed off by its author or committer."""

    needs_deepspeed: ClassVar[bool] = False
    project: ClassVar[str] = DEEPSPEED

    name: str = "sign_offs"
    base: str = "master"


Action = Phase | RunCommand | BuildSdist | CheckReleaseTag | CheckSignOffs


@dataclass(frozen=True)
class Job:
    name: str
    summary: str
    workflow: Workflow
    stacks: tuple[Stack, ...]
    needs: Needs = field(default_factory=Needs)
    build: Build = field(default_factory=Build)
    companions: tuple[Companion, ...] = ()
    # More actions, which follow those of `actions`.
    phases: tuple[Action, ...] = ()
    # Values may use {architectures}, {devices} and {data}, a folder that lasts between runs.
    variables: Variables = ()
    # The same, but the user's own value wins.
    default_variables: Variables = ()
    # Commands that show the machine's state before anything is installed.
    diagnostics: tuple[tuple[str | float, ...], ...] = ()
    # Run once on each of these Pythons instead of once on the stack's.
    python_matrix: tuple[str, ...] = ()
    # The seconds that one test may take, with its fixtures, its ranks and its clean-up.
    test_timeout: float = 600
    # A test that fails and then passes its second try does not fail the job.
    accept_flaky: bool = False
    # What it checks, in this order and before `phases`. With neither, it checks that DeepSpeed installs.
    actions: tuple[Action, ...] = ()
    # For a job on the CPU: the value of `--ranks`, unless the user gives another.
    ranks: int = 0

    @property
    def all_actions(self) -> tuple[Action, ...]:
        return (*self.actions, *self.phases)

    @property
    def all_phases(self) -> tuple[Phase, ...]:
        return tuple(action for action in self.all_actions if isinstance(action, Phase))

    @property
    def installs_deepspeed(self) -> bool:
        actions = self.all_actions
        return self.build.all_ops or not actions or any(action.needs_deepspeed for action in actions)

    @property
    def can_follow_a_change(self) -> bool:
        """Whether `--changed` means anything for it."""
        return any(
            isinstance(action, Phase | CheckSignOffs) or (isinstance(action, RunCommand) and action.for_files)
            for action in self.all_actions
        )

    def stack(self, name: str) -> Stack:
        for stack in self.stacks:
            if stack.name == name:
                return stack
        names = ", ".join(stack.name for stack in self.stacks)
        raise Failure(f"{self.name} has no stack {name!r}.", f"Its stacks are: {names}.")

    def container_for(self, stack: Stack, python: str) -> Container | None:
        """The workflow's container, with the image for this stack and this Python."""
        container = self.workflow.container
        if container is None:
            return None
        return replace(container, image=(stack.image or container.image).replace("{python}", python))

    def rehearsed(self, stack_name: str) -> "Job":
        """This job as a machine without its devices can install it."""
        stack = own = self.stack(stack_name)
        if own.rehearsal_pins == own.pins:
            stack = replace(own, torch_index="", image_torch="")
        elif own.rehearsal_pins:
            stack = Stack(own.name, own.rehearsal_pins, own.deepspeed, serves=own.serves, image=own.image)
        return replace(
            self,
            stacks=tuple(stack if item is own else item for item in self.stacks),
            build=replace(self.build, without=(*self.build.without, *own.rehearsal_without)),
        )
