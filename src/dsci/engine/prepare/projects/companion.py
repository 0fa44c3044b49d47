"""The step that builds and installs a companion."""

import zipfile
from dataclasses import dataclass
from pathlib import Path

from dsci.engine.core.shell import Command
from dsci.engine.core.step import Description
from dsci.engine.prepare.prepared import Prepared, PreparedStep
from dsci.engine.prepare.projects.install import install_requirements, install_wheel, wheel_command
from dsci.engine.prepare.projects.recipe import build_wheel, run_setup_py, setup_command
from dsci.host.files import digest, empty_folder, remove
from dsci.model.job import Companion, NativeBuild
from dsci.store.entries import ensure_entry

_IMPORT_MODULES = (
    "import importlib, os, sys, torch\n"
    "for name in sys.argv[1:]:\n"
    "    assert importlib.import_module(name).__file__.startswith(os.getcwd()), name + ' was not built'"
)


@dataclass(frozen=True)
class InstallCompanion(PreparedStep):
    companion: Companion

    @property
    def name(self) -> str:
        return f"install {self.companion.name}"

    def perform(self) -> Prepared:
        name, key = self.companion.name, self._key()
        entry = self.shell.hold(self.plan.home.wheels / f"{name}-{key}")
        if ensure_entry(entry, self._build):
            self.shell.log.say(f"{name} is already built for this commit and toolchain.")
        wheel = next(entry.glob("*.whl"))
        prepared = install_wheel(self.prepared, name, wheel, key)
        _remove_own_jit_builds(wheel, prepared.virtualenv.site_packages)
        return install_requirements(prepared, name, wheel, self.companion.extras, hold_all=False)

    def describe(self) -> Description:
        yield self._setup_command()
        if self.companion.native:
            yield self._import_command(self.companion.native)
        yield wheel_command(self.plan, Path(f"<the wheel of {self.companion.name}>"))

    def dry_result(self) -> Prepared:
        return self.prepared

    @property
    def _architectures(self) -> str:
        return ";".join(self.plan.architectures(self.prepared.hardware))

    @property
    def _unpacked(self) -> Path:
        return self.plan.workspace.temporary / f"{self.companion.name}-unpacked"

    def _setup_command(self) -> Command:
        native = self.companion.native
        variables = {**dict(native.variables), "TORCH_CUDA_ARCH_LIST": self._architectures} if native else {}
        return setup_command(self.plan, self.companion.name, variables)

    def _import_command(self, native: NativeBuild) -> Command:
        # In the unpacked wheel, so that modules of an earlier install cannot answer for missing ones.
        return Command([self.plan.workspace.python, "-c", _IMPORT_MODULES, *native.modules], self._unpacked)

    def _key(self) -> str:
        compilers, virtualenv, native = (
            self.prepared.compilers,
            self.prepared.virtualenv,
            self.companion.native,
        )
        toolchain = (compilers.identity, compilers.nvcc_version, compilers.debug_info, self._architectures)
        torch = (virtualenv.version("torch"), virtualenv.inventory.torch_cuda)
        commit = self.prepared.trees[self.companion.name].commit
        return digest(commit, virtualenv.interpreter.identity, (native, toolchain, torch) if native else None)

    def _build(self, folder: Path) -> None:
        name, native = self.companion.name, self.companion.native
        request = {"arguments": _arguments(native, self.prepared.trees[name].root)}
        wheel = build_wheel(
            self.prepared, name, run_setup_py(self.prepared, name, self._setup_command(), request), folder
        )
        if native:
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(empty_folder(self._unpacked))
            what = f"{name} must have the modules {', '.join(native.modules)}, but importing them"
            self.shell.execute(what, self._import_command(native))


def _remove_own_jit_builds(wheel: Path, site_packages: Path) -> None:
    """Megatron compiles kernels inside its installed package, where nothing would notice a new compiler."""
    with zipfile.ZipFile(wheel) as archive:
        packages = {name.partition("/")[0] for name in archive.namelist() if "/" in name}
    for package in packages:
        for script in list((site_packages / package).glob("**/build/build.ninja")):
            remove(script.parent)


def _arguments(native: NativeBuild | None, root: Path) -> tuple[str, ...]:
    """The arguments that ask an old setup.py for its extensions. A new one reads variables instead."""
    if not native:
        return ()
    script = (root / "setup.py").read_text()
    return () if all(name in script for name, _ in native.variables) else native.arguments
