"""The step that provides the virtualenv with the stack's packages."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from packaging.requirements import Requirement

from dsci.engine.core.plan import Plan
from dsci.engine.core.run import Command, Run
from dsci.engine.prepare.packages.interpreter import Interpreter, find_interpreter
from dsci.engine.prepare.packages.inventory import Inventory
from dsci.engine.prepare.packages.satisfy import install_locked, locked_command, satisfy
from dsci.engine.prepare.packages.stale_lock import carried_lock
from dsci.engine.prepare.packages.uv import (
    compile_command,
    index_options,
    run_uv,
    uv,
    with_its_input,
    write_compile_inputs,
)
from dsci.engine.prepare.packages.virtualenv import (
    Environment,
    State,
    distributions,
    reusable_state,
    site_packages,
)
from dsci.engine.prepare.sources.suitability import base_requirements
from dsci.engine.prepare.sources.tree import Tree
from dsci.host.files import digest, remove, write_atomically
from dsci.model.errors import Failure
from dsci.model.job import DEEPSPEED, TORCH_FAMILY
from dsci.project.pins import read_lock, read_requirements, stack_input, stack_lock


def preview(plan: Plan) -> Iterator[str | Command]:
    pins = ", ".join(str(pin) for pin in read_requirements(stack_input(plan.stack)) if pin.specifier)
    yield f"Reuses the virtualenv if nothing changed. The stack {plan.stack.name} pins {pins}."
    if plan.stack.as_of:
        yield _resolve_command(plan, f"python{plan.python}")
    yield _venv_command(plan, f"python{plan.python}")
    if plan.uses_host_torch:
        yield "Sees the host's packages, torch among them, and installs only what is missing."
    yield locked_command(plan)


def prepare_environment(run: Run, trees: Mapping[str, Tree]) -> Environment:
    plan, venv = run.plan, run.plan.workspace.venv
    run.use(plan.home.uv_cache)
    interpreter = find_interpreter(run)
    lock = read_lock(lock_path(run, interpreter), interpreter.markers)
    fingerprint = {name: locked.version for name, locked in lock.items()}
    fingerprint |= {"Python": interpreter.identity, "hashes": digest(lock), "folder": str(venv)}
    fingerprint["companions"] = ",".join(companion.name for companion in plan.companions) or "none"
    if plan.uses_host_torch:
        host = [(folder, distributions(Path(folder))) for folder in interpreter.site_packages]
        fingerprint["host's packages"] = digest(host)
    demands = digest([tree.digest("requirements", "setup.", "pyproject.") for tree in trees.values()])

    state = reusable_state(venv, fingerprint, demands)
    if isinstance(state, State):
        run.say("The virtualenv is up to date.")
        environment = Environment(run, interpreter, lock, demands, state)
        environment.save()
        for note in state.notes:
            run.note(note)
    else:
        (run.note if venv.exists() else run.say)(f"Making the virtualenv: {state}.")
        empty = State(fingerprint, Inventory(interpreter.markers, {}, ""))
        environment = Environment(run, interpreter, lock, demands, empty)
        _create(environment)
    run.prepend("PATH", venv / "bin")
    if plan.uses_host_torch:
        # For programs of the host's packages, such as ninja.
        run.variables["PATH"] += f":{Path(interpreter.executable).parent}"
        _complete_host(environment, trees[DEEPSPEED])
    return environment


def lock_path(run: Run, interpreter: Interpreter) -> Path:
    """A stack with a date is resolved once, into a lock in the workspace."""
    plan = run.plan
    if not plan.stack.as_of:
        return stack_lock(plan.stack)
    key = digest(stack_input(plan.stack).read_text(), plan.stack, interpreter.identity)
    resolved = plan.workspace.root / f"lock-{key}.txt"
    if carried := carried_lock(plan):
        return carried
    if not resolved.exists():
        write_compile_inputs(plan.job, plan.stack, plan.workspace.temporary)
        run_uv(run, f"Resolving the stack {plan.stack.name}", _resolve_command(plan, interpreter.executable))
        write_atomically(resolved, with_its_input(plan.stack, plan.workspace.temporary / "resolved.txt"))
    return resolved


def _resolve_command(plan: Plan, python: str) -> Command:
    folder = plan.workspace.temporary
    resolve = compile_command(plan.job, plan.stack, folder / "resolved.txt", folder)
    return [*resolve, "--python", python, *index_options(plan)]


def _venv_command(plan: Plan, python: str) -> Command:
    return uv("venv", "--quiet", "--no-project", "--python", python, plan.workspace.venv)


def _create(environment: Environment) -> None:
    run = environment.run
    venv = run.plan.workspace.venv
    with environment.changing():
        remove(venv)
        run.execute("Making the virtualenv", _venv_command(run.plan, environment.interpreter.executable))
        if run.plan.uses_host_torch:
            # --system-site-packages would miss a torch that itself lives in a virtualenv.
            folders = environment.interpreter.site_packages
            lines = "".join(f"import site; site.addsitedir({folder!a})\n" for folder in folders)
            (site_packages(venv) / "zz-host-packages.pth").write_text(lines)
        else:
            install_locked(environment, environment.lock)


def _complete_host(environment: Environment, deepspeed: Tree) -> None:
    run = environment.run
    stack = run.plan.stack
    torch = environment.version("torch")
    if not torch:
        raise Failure(
            f"{environment.interpreter.executable} has no torch.",
            "Start nox with the Python that has it, or leave out --torch host.",
        )
    if not run.plan.options.host_torch and not torch.startswith(f"{stack.image_torch}."):
        raise Failure(
            f"The stack {stack.name} needs its image's torch {stack.image_torch}, and found {torch}.",
            "Use --stack current, or --torch host to test with this torch.",
        )
    # The rest of what DeepSpeed needs is known once its setup.py has run.
    wanted: list[Requirement] = [
        pin
        for pin in read_requirements(stack_input(stack))
        if pin.name in environment.lock and pin.name not in TORCH_FAMILY
    ]
    inventory = environment.inventory
    satisfy(environment, filter(inventory.applies, wanted + base_requirements(deepspeed.root)), "the job")
    borrowed = [
        f"{name} {item.version}"
        for name, item in sorted(environment.inventory.packages.items())
        if not item.own and name in (*TORCH_FAMILY, "transformers")
    ]
    run.note(f"The host's packages stand in for the pins: {', '.join(borrowed)}.")
