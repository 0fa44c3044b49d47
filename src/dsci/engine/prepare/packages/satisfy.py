"""Installing what a project requires without letting it replace a pin."""

from collections.abc import Collection, Iterable, Mapping

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from dsci.engine.core.plan import Plan
from dsci.engine.core.run import Command
from dsci.engine.prepare.packages.uv import as_uri, install_command, run_uv, write_list
from dsci.engine.prepare.packages.virtualenv import Environment
from dsci.model.errors import Failure
from dsci.model.job import DEEPSPEED, TORCH_FAMILY
from dsci.project.pins import Locked, lock_text, repositories

PRINCIPALS = (*TORCH_FAMILY, "transformers", DEEPSPEED)
_CONFLICT_CURE = "Change the requirement, or change the stack's pins and run `invoke lock`."


def locked_command(plan: Plan) -> Command:
    folder = plan.workspace.temporary
    return install_command(
        plan,
        *("--no-deps", "--require-hashes", "--compile-bytecode"),
        *("--build-constraints", as_uri(folder / "build-tools.txt"), "-r", folder / "locked.txt"),
    )


def install_locked(environment: Environment, packages: Mapping[str, Locked]) -> None:
    run = environment.run
    folder = run.plan.workspace.temporary
    (folder / "locked.txt").write_text(lock_text(packages))
    # A few requirements have only an sdist, and a new setuptools must not break their build.
    tools = {name: locked for name, locked in environment.lock.items() if name in ("setuptools", "wheel")}
    (folder / "build-tools.txt").write_text(lock_text(tools))
    run_uv(run, "Installing the locked packages", locked_command(run.plan))


def satisfy(
    environment: Environment, requirements: Iterable[Requirement], asker: str, *, hold_all: bool = True
) -> None:
    """Install what is missing: from the lock if it is there, else resolved with the pins held.

    Without `hold_all`, only torch, transformers and DeepSpeed are held.
    """
    # A package that comes from git in this run is the user's choice, whatever DeepSpeed says about it.
    from_git = {repositories()[companion.name].package for companion in environment.run.plan.companions}
    wanted = [item for item in requirements if not (hold_all and item.name in from_git)]
    while from_lock := _in_lock(environment, _unmet(environment, wanted)):
        with environment.changing():
            install_locked(environment, from_lock)
    if unmet := _unmet(environment, wanted):
        held = [name for name in environment.inventory.packages if _is_held(environment, name, hold_all)]
        _refuse_conflicts(environment, unmet, held, asker)
        _resolve(environment, unmet, held, asker)
        _refuse_conflicts(environment, _unmet(environment, wanted), environment.inventory.packages, asker)


def _is_held(environment: Environment, name: str, hold_all: bool) -> bool:
    own = environment.inventory.packages[name].own
    return name in PRINCIPALS or (hold_all and own and name in environment.lock)


def _unmet(environment: Environment, wanted: list[Requirement]) -> list[Requirement]:
    plan = environment.run.plan
    ignored = {*plan.job.build.without, *(Requirement(pin).name for pin in plan.stack.overrides)}
    unmet = environment.inventory.unmet(wanted, ignored)
    if not plan.uses_host_torch:
        return unmet
    # No other build of these would load beside the host's torch.
    absent = {item.name for item in unmet if item.name in TORCH_FAMILY and not environment.version(item.name)}
    for name in sorted(absent):
        environment.run.note(f"The host has no {name}, and only its own would match its torch.")
    return [item for item in unmet if item.name not in absent]


def _in_lock(environment: Environment, unmet: list[Requirement]) -> dict[str, Locked]:
    found = {}
    for requirement in unmet:
        locked = environment.lock.get(requirement.name)
        installed = environment.inventory.packages.get(requirement.name)
        replaceable = not installed or not (installed.own or requirement.name in TORCH_FAMILY)
        if locked and replaceable and requirement.specifier.contains(locked.version, prereleases=True):
            found[requirement.name] = locked
    return found


def _refuse_conflicts(
    environment: Environment, unmet: list[Requirement], held: Collection[str], asker: str
) -> None:
    if conflicts := [
        f"{requirement}, but {requirement.name} is held at {environment.version(requirement.name)}"
        for requirement in unmet
        if canonicalize_name(requirement.name) in held
    ]:
        raise Failure(f"{asker} needs {'; and '.join(conflicts)}.", _CONFLICT_CURE)


def _resolve(environment: Environment, unmet: list[Requirement], held: list[str], asker: str) -> None:
    run = environment.run
    folder = run.plan.workspace.temporary
    before = environment.inventory.packages
    # uv cannot see the host's packages, and must not fetch another DeepSpeed.
    provided = {name for name, item in before.items() if not item.own} - {item.name for item in unmet}
    provided |= {DEEPSPEED, *run.plan.job.build.without, *(TORCH_FAMILY if run.plan.uses_host_torch else ())}
    constraints = [f"{name}=={before[name].version}" for name in held if name not in provided]
    command = install_command(
        run.plan,
        "--compile-bytecode",
        *("--constraints", as_uri(write_list(folder / "held.txt", constraints))),
        *("--excludes", as_uri(write_list(folder / "provided.txt", sorted(provided)))),
        *("-r", write_list(folder / "wanted.txt", unmet)),
    )
    names = ", ".join(map(str, unmet))
    with environment.changing():
        environment.state.extended_for = environment.demands
        run_uv(run, f"Installing {names} for {asker} with the pins held", command, _CONFLICT_CURE)
    changes = [
        f"{name} {f'{before[name].version} -> ' if name in before else ''}{item.version}"
        for name, item in sorted(environment.inventory.packages.items())
        if name not in before or before[name].version != item.version
    ]
    environment.note(f"{asker} needs {names}, which the lock lacks. Installed {', '.join(changes)}.")
    environment.save()
