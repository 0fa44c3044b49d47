"""What a hand-written workflow runs or installs, and the job that replaces it does not.

A command that is not understood is named, so that no check can vanish without a word.
"""

import ast
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from dsci.github.comparison import MALFORMED, load_workflow
from dsci.github.old_steps import OldCommand, commands_of, settings_of
from dsci.github.version_comparison import PackageComparison
from dsci.model.job import DEEPSPEED, BuildSdist, CheckSignOffs, Job, Phase, RunCommand
from dsci.model.pytest_arguments import PytestArguments
from dsci.model.workflow import ChangesGate
from dsci.project.pins import Pins

# They look at the machine or prepare it, and check nothing. Every job does that in its own way.
_HOUSEKEEPING = re.compile(
    r"(echo|printf|ls|pwd|which|command -v|cat|head|tail|tee|sed|tr|cut|ln|rm|mkdir|cp|mv|set|unset|true|exit"
    r"|ulimit|df|free|nproc|lscpu|date|uname|clinfo|[a-z]+-smi|ds_report|awk(?!.*\bexit\b)"
    r"|(source|\.) \S*(activate|bashrc|set_env\.sh|setvars\.sh)"
    r"|git (lfs|config|checkout|rev-parse|log|fetch|submodule)|apt(-get)? (update|remove)"
    r"|pip (list|show|freeze|uninstall)|venv|\S+ --version)( .*)?",
    re.DOTALL,
)
# A check may be written with these alone.
_CONDITIONS = ("grep", "test", "[", "[[")
_ONLY_REPORTS = re.compile(r"(print|torch\.cuda\.init|\w+\.write)\(")
_KNOWN_ACTIONS = re.compile(
    r"actions/(checkout|setup-python|cache|(up|down)load-artifact)\b.*|dorny/paths-filter@.*"
    r"|JasonEtco/create-an-issue@.*|\./\.github/workflows/setup-venv"
)
# The set-up or the job's toolchain brings these.
_PROVIDED = re.compile(r"git(-lfs)?|python3.*|build-essential|g\+\+|ninja-build|libaio-dev")


def step_differences(old: str, job: Job, pins: Pins) -> list[str]:
    try:
        workflow = load_workflow(old)
        commands, settings = list(commands_of(workflow)), settings_of(workflow)
    except MALFORMED:
        return ["Its steps cannot be read, so they are not compared."]
    comparison = _Comparison(job, pins, PackageComparison(job, pins, settings))
    return list(dict.fromkeys(line for command in commands for line in comparison.of(command)))


@dataclass
class _Comparison:
    job: Job
    pins: Pins
    packages: PackageComparison
    # The companion in each folder that the workflow has cloned so far.
    clones: dict[str, str] = field(default_factory=dict)

    def of(self, command: OldCommand) -> Iterator[str]:
        words = _plain(command.words)
        match words:
            case ["uses", action] if _KNOWN_ACTIONS.fullmatch(action):
                pass
            case ["pip", "install", *arguments]:
                others = [word for word in arguments if not self._is_a_clone(command, word)]
                yield from self.packages.of_install(others)
            case ["apt" | "apt-get", *arguments] if "install" in arguments:
                names = (word for word in arguments if word != "install" and not word.startswith("-"))
                lacking = (name for name in names if name not in self.job.workflow.system_packages)
                yield from (
                    f"loses system package: {name}" for name in lacking if not _PROVIDED.fullmatch(name)
                )
            case ["git", "clone", *arguments]:
                yield from self._of_clone(command, arguments)
            case ["pytest", *arguments]:
                yield from self._of_pytest(command, arguments)
            case _ if "Signed-off-by" in command.script and CheckSignOffs in map(type, self.job.all_actions):
                yield f"replaces command: {command}, with the job's own check"
            case _ if not (self._is_run_by_the_job(command, words) or _checks_nothing(command, words)):
                yield f"loses command: {command}"

    def _is_a_clone(self, command: OldCommand, word: str) -> bool:
        """As in `pip install ./accelerate[testing]`."""
        return word.startswith((".", "/")) and command.path(word.partition("[")[0]) in self.clones

    def _of_clone(self, command: OldCommand, arguments: list[str]) -> Iterator[str]:
        url = next((word for word in arguments if "://" in word or "@" in word), "")
        name = _last_part(url).removesuffix(".git")
        for companion in self.job.companions:
            if _last_part(self.pins.repository(companion.name).url).lower() == name.lower():
                folder = next(
                    (word for word in arguments[arguments.index(url) + 1 :] if word[0] != "-"), name
                )
                self.clones[command.path(folder)] = companion.name
                if companion.install:
                    yield f"pins {companion.name}, which was cloned afresh for each run"
                return
        yield f"loses command: {command}"

    def _of_pytest(self, command: OldCommand, arguments: list[str]) -> Iterator[str]:
        given = PytestArguments.parse([word for word in arguments if not re.fullmatch(r"\$\w+", word)])
        if version := given.last("--torch_ver"):
            yield from self.packages.of_version("torch", version)
        for project, path in map(self._locate, map(command.path, given.tests or ["."])):
            phases = [
                phase
                for phase in self.job.all_phases
                if (phase.project, phase.marker) == (project, given.last("-m") or "")
                and _reaches(phase, path)
            ]
            if not phases:
                marker = f" with -m {given.last('-m')!r}" if given.has("-m") else ""
                yield f"loses tests: {path}{marker}"
            for phase in phases[:1]:
                yield from (f"loses tests: {name}" for name in _left_out(phase, given))

    def _locate(self, path: str) -> tuple[str, str]:
        """The project, and the path from its root."""
        path = path.removesuffix("/*")
        for folder, companion in self.clones.items():
            if f"{path}/".startswith(f"{folder}/"):
                return companion, posixpath.relpath(path, folder)
        return DEEPSPEED, path

    def _is_run_by_the_job(self, command: OldCommand, words: list[str]) -> bool:
        if words[:2] == ["gh", "api"] and "/runs" in str(command):
            return isinstance(self.job.workflow.gate, ChangesGate)
        actions = self.job.all_actions
        if words == ["build", "--sdist"]:
            return any(isinstance(action, BuildSdist) for action in actions)
        return (command.folder, words) in [
            (posixpath.normpath(action.folder), _plain([str(word) for word in action.arguments]))
            for action in actions
            if isinstance(action, RunCommand) and action.arguments
        ]


def _plain(words: Sequence[str]) -> list[str]:
    """`python3 -m pip` and `pip3` are both `pip`, and `python ./x.py` is `x.py`."""
    program, *rest = [re.sub(r"^(python|pip)[\d.]+$", r"\1", words[0]), *words[1:]]
    if program == "python" and rest and rest[0] == "-m" and rest[1:]:
        program, *rest = rest[1:]
    elif program == "python" and rest and rest[0].endswith(".py"):
        program, *rest = rest
    return [program.removeprefix("./"), *rest]


def _checks_nothing(command: OldCommand, words: list[str]) -> bool:
    if words[:2] in (["python", "-c"], ["python", "-"]):
        return _only_prints(command.script or " ".join(words[2:3]))
    text = " ".join(words)
    if text.partition(" ")[0] in _CONDITIONS:
        return not command.can_fail_the_step
    return bool(_HOUSEKEEPING.fullmatch(text))


def _only_prints(source: str) -> bool:
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except SyntaxError:
        return False
    statements = [ast.unparse(node) for node in nodes if isinstance(node, ast.Expr | ast.Assert | ast.Raise)]
    return bool(statements) and all(map(_ONLY_REPORTS.match, statements))


def _reaches(phase: Phase, path: str) -> bool:
    """A job follows a folder or file that has moved, by its name."""
    targets = [posixpath.normpath(posixpath.join(phase.folder, target)) for target in phase.targets]
    return any(
        f"{path}/".startswith(f"{target}/") or _last_part(path) == _last_part(target) for target in targets
    )


def _left_out(phase: Phase, given: PytestArguments) -> Iterator[str]:
    ignored = set(map(_last_part, given.values("--ignore")))
    yield from (item.path for item in phase.ignores if _last_part(item.path) not in ignored)
    if phase.picks:
        named = re.findall(r"test_\w+\.py", given.last("-k") or "") or [
            "all but the files that the job picks"
        ]
        yield from (name for name in named if name not in {pick.file for pick in phase.picks})


def _last_part(path: str) -> str:
    return path.rstrip("/").rpartition("/")[2]
