"""The step that builds and installs a companion."""

import zipfile
from collections.abc import Iterator
from pathlib import Path

from dsci.engine.core.payload import payload_command
from dsci.engine.core.plan import Plan
from dsci.engine.core.run import Command, Run
from dsci.engine.core.variables import architectures
from dsci.engine.prepare.compiling.cache import Compilers
from dsci.engine.prepare.packages.virtualenv import Environment, site_packages
from dsci.engine.prepare.projects.install import install_requirements, install_wheel, wheel_command
from dsci.engine.prepare.projects.recipe import build_wheel, configure
from dsci.engine.prepare.sources.tree import Tree
from dsci.host.files import digest, empty_folder, remove
from dsci.model.job import Companion, NativeBuild
from dsci.store.entries import ensure_entry


def preview(plan: Plan, companion: Companion) -> Iterator[str | Command]:
    if companion.native:
        yield from (f"{name}={value}" for name, value in companion.native.variables)
    yield payload_command(plan, "setup")
    if companion.native:
        yield _import_command(plan, companion.native)
    yield wheel_command(plan, f"<the wheel of {companion.name}>")


def install_companion(
    environment: Environment, compilers: Compilers, companion: Companion, tree: Tree
) -> dict[str, str]:
    run = environment.run
    native = companion.native
    architecture_list = ";".join(architectures(run.plan, run.record.hardware))
    toolchain = (compilers.identity, compilers.nvcc_version, compilers.debug_info, architecture_list)
    torch = (environment.version("torch"), environment.inventory.torch_cuda)
    key = digest(tree.commit, environment.interpreter.identity, native and (native, toolchain, torch))

    def build(folder: Path) -> None:
        variables = {**dict(native.variables), "TORCH_CUDA_ARCH_LIST": architecture_list} if native else {}
        recipe = configure(run, companion.name, {"arguments": _arguments(native, tree)}, variables)
        wheel = build_wheel(run, compilers, companion.name, recipe, folder)
        if native:
            _check_imports(run, companion.name, native, wheel)

    entry = run.use(run.plan.home.wheels / f"{companion.name}-{key}")
    if ensure_entry(entry, build):
        run.say(f"{companion.name} is already built for this commit and toolchain.")
    wheel = next(entry.glob("*.whl"))
    installed = install_wheel(environment, companion.name, wheel, key)
    _remove_own_jit_builds(run, wheel)
    if installed.keys() & environment.lock.keys():
        # It replaced a locked release, so the virtualenv no longer matches the lock alone.
        environment.state.extended_for = environment.demands
        environment.save()
    install_requirements(environment, companion.name, wheel, companion.extras, hold_all=False)
    return installed


def _remove_own_jit_builds(run: Run, wheel: Path) -> None:
    """Megatron compiles kernels inside its installed package, where nothing would notice a new compiler."""
    with zipfile.ZipFile(wheel) as archive:
        packages = {name.partition("/")[0] for name in archive.namelist() if "/" in name}
    for package in packages:
        for script in list((site_packages(run.plan.workspace.venv) / package).glob("**/build/build.ninja")):
            remove(script.parent)


def _arguments(native: NativeBuild | None, tree: Tree) -> tuple[str, ...]:
    if not native:
        return ()
    script = (tree.root / "setup.py").read_text()
    return () if all(name in script for name, _ in native.variables) else native.arguments


def _import_command(plan: Plan, native: NativeBuild) -> Command:
    # Run in the unpacked wheel, so that modules of an earlier install cannot answer for missing ones.
    script = (
        "import importlib, os, sys, torch\n"
        "for name in sys.argv[1:]:\n"
        "    assert importlib.import_module(name).__file__.startswith(os.getcwd()), name + ' was not built'"
    )
    return [plan.workspace.python, "-c", script, *native.modules]


def _check_imports(run: Run, name: str, native: NativeBuild, wheel: Path) -> None:
    unpacked = empty_folder(run.plan.workspace.temporary / f"{name}-unpacked")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(unpacked)
    what = f"{name} must have the modules {', '.join(native.modules)}, but importing them"
    run.execute(what, _import_command(run.plan, native), cwd=unpacked)
