"""A phase's pytest command."""

import os
import re
from pathlib import Path

from dsci.accelerators.table import CPU
from dsci.engine.actions.testing.chosen import ChosenTests
from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import Command
from dsci.engine.prepare.compiling import launcher
from dsci.engine.prepare.prepared import Prepared
from dsci.engine.prepare.sources.targets import folders_up_to
from dsci.engine.prepare.toolchain.cuda import short
from dsci.host.files import digest
from dsci.host.package_data import PAYLOAD
from dsci.model.job import Phase
from dsci.model.pytest_arguments import PytestArguments

# pytest-timeout would otherwise ring in the parent of a forked test, which then waits for its child.
_TIMEOUT_IN_CHILD = ("-o", "timeout_method=thread", "-o", "timeout_func_only=true")
_SETTINGS_FILES = ("pytest.ini", ".pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")


def random_seed(prepared: Prepared) -> int | None:
    options = prepared.plan.options
    switched_off = prepared.plan.pytest.switches_off("randomly")
    return options.seed if prepared.virtualenv.version("pytest-randomly") and not switched_off else None


def confine_settings(root: Path, phase: Phase) -> None:
    """Give a project without pytest settings an empty file of them, so that none from above it apply."""
    bases = folders_up_to(root, root / phase.folder)
    files = [base / name for base in bases for name in _SETTINGS_FILES if (base / name).is_file()]
    if not any("pytest" in file.name or re.search(rb"\[(tool.)?pytest", file.read_bytes()) for file in files):
        (root / "pytest.ini").touch()


def request_file(plan: Plan) -> Path:
    return plan.workspace.temporary / "pytest.request"


def events_file(plan: Plan) -> Path:
    return plan.workspace.temporary / "pytest.events"


def pytest_command(
    prepared: Prepared, phase: Phase, chosen: ChosenTests, workers: int, scratch: Path
) -> Command:
    plan = prepared.plan
    words = [str(plan.workspace.python), str(PAYLOAD), "testing.start_pytest"]
    words += ["-p", "dsci_payload.testing.plugin"]
    words += [f"--dsci-request={request_file(plan)}", "--continue-on-collection-errors", *phase.words]
    if phase.marker:
        words += ["-m", phase.marker]
    if workers:
        # By default xdist hands out long lists of tests, which then wait behind a slow or hung one.
        words += ["-n", str(workers), "--dist=worksteal"]
    if plan.forks(phase):
        words.append("--forked")
    if plan.forks(phase) and plan.runs_on is not CPU:
        words += ["-p", "dsci_payload.testing.cuda_in_forks"]
    if plan.forks(phase) and any(word.startswith("--timeout") for word in (*phase.words, *chosen.options)):
        words += _TIMEOUT_IN_CHILD
    words += [f"--ignore={path}" for path in chosen.ignores]
    words += [
        *_arguments_for_the_virtualenv(prepared, phase),
        f"--basetemp={scratch / 'tmp'}",
        # In the tree, the next copy would remove it.
        f"-ocache_dir={plan.workspace.root / 'pytest-cache' / digest(plan.identity.source, phase.project)}",
        *chosen.options,
    ]
    if plan.pytest.needs_one_process and plan.pytest.chooses_workers:
        words += ["-n", "0"]
    if workers and chosen.order:
        # After the user's own -n. Each worker runs its own list, which a replacement could not take over.
        words += ["-n", str(workers), "--dist=each", "--max-worker-restart=0"]
    if PytestArguments.parse(chosen.options).awaits_a_value:
        words.append("--")
    folder = plan.workspace.tree(phase.project) / phase.folder
    # A forked test leaves nothing in pytest's own process that could crash as Python ends.
    quick_exit = {"DSCI_QUICK_EXIT": "1"} if plan.is_interactive and plan.forks(phase) else {}
    return Command([*words, *chosen.paths], folder, _variables(prepared, workers) | quick_exit)


def collect_command(
    prepared: Prepared,
    phase: Phase,
    plugin: str,
    paths: list[str],
    ignores: list[str],
    variables: dict[str, str],
) -> Command:
    """Collects a phase's tests in one process, the same way each time, for `plugin` to look at."""
    plan = prepared.plan
    words = [str(plan.workspace.python), str(PAYLOAD), "testing.start_pytest", "-p", plugin, *phase.words]
    words += ["--collect-only", "--continue-on-collection-errors", "--assert=plain"]
    words += [f"-ocache_dir={plan.workspace.temporary / 'collection-cache'}"]
    words += [*_arguments_for_the_virtualenv(prepared, phase), *(f"--ignore={path}" for path in ignores)]
    if prepared.virtualenv.version("pytest-randomly"):
        words.append("--randomly-seed=0")
    folder = plan.workspace.tree(phase.project) / phase.folder
    return Command([*words, *paths], folder, _variables(prepared, workers=0) | variables)


def _arguments_for_the_virtualenv(prepared: Prepared, phase: Phase) -> list[str]:
    virtualenv = prepared.virtualenv
    versions = {"torch": virtualenv.version("torch"), "cuda": virtualenv.inventory.torch_cuda}
    # conftest.py cannot check the CUDA version of a torch that has none.
    arguments = [f"--{name}_ver={short(versions[name])}" for name in phase.check_versions if versions[name]]
    if (seed := random_seed(prepared)) is not None:
        arguments.append(f"--randomly-seed={seed}")
    return [*arguments, *(f"-pno:{name}" for name in virtualenv.inventory.host_plugins)]


def _variables(prepared: Prepared, workers: int) -> dict[str, str]:
    plan, given = prepared.plan, prepared.shell.variables
    variables = {"PYTHONPATH": os.pathsep.join(filter(None, (given.get("PYTHONPATH"), str(PAYLOAD))))}
    variables[launcher.EVENTS] = str(events_file(plan))
    # DeepSpeed's own deadline would end the whole pytest run, so the job's must come first.
    defaults = {"DS_UNITTEST_TIMEOUT": str(int(plan.test_timeout) + 60)}
    variables |= variables_of_ranks(prepared, workers)
    return {name: value for name, value in defaults.items() if name not in given} | variables


def variables_of_ranks(prepared: Prepared, workers: int) -> dict[str, str]:
    if not (ranks := prepared.plan.options.ranks):
        return {}
    # Otherwise each rank starts a thread for every core, and those spin while they wait.
    threads = str(max(1, prepared.hardware.cores // (max(1, workers) * ranks)))
    # The CPU accelerator takes LOCAL_SIZE for its number of devices.
    return {
        "LOCAL_SIZE": str(ranks),
        "OMP_NUM_THREADS": prepared.shell.variables.get("OMP_NUM_THREADS", threads),
    }
