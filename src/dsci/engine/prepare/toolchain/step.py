"""The step that provides the compilers."""

import os
import re
import shlex
import shutil
import sys
from dataclasses import replace
from pathlib import Path

from dsci.engine.core.shell import Command, Shell
from dsci.engine.core.step import Description
from dsci.engine.prepare.compilers import (
    IN_ENGLISH,
    compiler_variables,
    cxx_name,
    find_compiler,
    host_compiler,
)
from dsci.engine.prepare.compiling import launcher
from dsci.engine.prepare.compiling.cache import PREFIX_SCRIPT, Compilers
from dsci.engine.prepare.prepared import Prepared, PreparedStep
from dsci.engine.prepare.sources.files import NeedsNetwork
from dsci.engine.prepare.toolchain.cache_settings import remote_cache_variables
from dsci.engine.prepare.toolchain.conda import install_toolchain, toolchain_folder
from dsci.engine.prepare.toolchain.cuda import Toolkit, choose_toolkit, fit_to_toolkit, short
from dsci.host.facts import cpu_field
from dsci.host.files import digest, empty_folder, file_sha256

# The toolchain lock of ccache and libaio.
TOOLS = "tools"


class ProvideToolchain(PreparedStep):
    name = "toolchain"

    def perform(self) -> Prepared:
        plan, shell = self.plan, self.shell
        versions = shell.log.findings.toolchain
        versions["python"] = self.prepared.virtualenv.interpreter.markers["python_full_version"]
        banner = shell.execute("The C++ compiler", self._banner_command(), live=False)
        versions["c++"] = cxx_version = next(
            iter(re.findall(r"^.*(?:gcc|clang) version .*\S", banner, re.MULTILINE)), self._cxx
        )
        toolkit = None
        if plan.needs_cuda_toolkit:
            toolkit = choose_toolkit(
                plan, shell, self._torch_cuda, plan.architectures(self.prepared.hardware)
            )
            versions |= {
                "nvcc": toolkit.version,
                "nvcc's host compiler": host_compiler(shell.variables) or "none",
                "toolkit": toolkit.origin or str(toolkit.home),
            }
            plan = fit_to_toolkit(plan, shell, toolkit, self._torch_cuda)
        tools = self._install_tools()
        ccache = str(tools / "prefix" / "bin" / "ccache") if tools else ""
        if ccache:
            versions["ccache"] = shell.execute("ccache", Command([ccache, "--print-version"]), live=False)
        for name, version in versions.items():
            shell.log.say(f"{name}: {version}")
        shell.hold(plan.home.ccache).mkdir(exist_ok=True)
        _write_wrappers(plan.workspace.programs)
        if not plan.has_libaio:
            (empty_folder(self._empty_libaio) / "libaio.so").write_text(
                "/* This job runs without libaio. */\n"
            )
        english = shell.with_variables(IN_ENGLISH)
        compilers = Compilers(
            cxx=self._cxx,
            nvcc=str(toolkit.home / "bin" / "nvcc") if toolkit else "",
            ccache=ccache,
            cache=str(plan.home.ccache),
            home=str(plan.home.root),
            programs=str(plan.workspace.programs),
            identity=digest(
                cxx_version,
                file_sha256(Path(self._cxx)),
                english.ask([english.ask([self._cxx, "-print-prog-name=as"]) or "as", "--version"]),
                _host_compiler_of_nvcc(shell) if toolkit else "",
            ),
            nvcc_version=toolkit.version if toolkit else "",
            cpu=digest(*map(cpu_field, ("model name", "model", "flags", "CPU part", "Features"))),
            system_includes=tuple(re.findall(r"^ (/\S+)$", banner, re.MULTILINE)),
            extra_includes=(str(tools / "aio" / "include"),) if tools else (),
            debug_info=plan.options.debug_info,
            is_gcc="gcc" in cxx_version,
        )
        shell = shell.with_variables(self._variables(toolkit, tools))
        shell = shell.with_variables(remote_cache_variables(plan, shell, compilers))
        return replace(self.prepared, plan=plan, shell=shell, toolchain=compilers)

    def describe(self) -> Description:
        yield self._banner_command()
        yield f"Installs ccache and libaio from conda-forge into {self.plan.home.toolchains}."

    def dry_result(self) -> Prepared:
        plan = self.plan
        home = Path("<the machine's toolkit if it suits torch, else one from conda-forge>")
        toolkit = Toolkit(home, self._torch_cuda) if plan.needs_cuda_toolkit else None
        is_pinned = plan.pins.toolchain_lock(TOOLS).exists()
        tools = toolchain_folder(plan, TOOLS, plan.pins.toolchain_packages(TOOLS)) if is_pinned else None
        return replace(self.prepared, shell=self.shell.with_variables(self._variables(toolkit, tools)))

    @property
    def _cxx(self) -> str:
        return find_compiler(cxx_name(self.shell.variables), self.shell.variables) or "c++"

    @property
    def _torch_cuda(self) -> str:
        return self.prepared.virtualenv.inventory.torch_cuda

    @property
    def _empty_libaio(self) -> Path:
        # gcc searches a folder of LIBRARY_PATH before the system's only if it is named lib.
        return self.plan.workspace.root / "no-libaio" / "lib"

    def _banner_command(self) -> Command:
        return Command([self._cxx, "-E", "-v", "-x", "c++", os.devnull], variables=IN_ENGLISH)

    def _variables(self, toolkit: Toolkit | None, tools: Path | None) -> dict[str, str]:
        shell = self.shell
        variables = shell.prepended("PATH", self.plan.workspace.programs)
        variables |= compiler_variables(shell.variables, with_nvcc=bool(toolkit))
        if toolkit:
            variables["CUDA_HOME"] = str(toolkit.home)
        if toolkit and short(toolkit.version) != short(self._torch_cuda):
            # Older releases accept only the minor versions in a table of theirs. The major one is right.
            variables["DS_SKIP_CUDA_CHECK"] = "1"
        if not self.plan.has_libaio:
            # The linker finds the empty library before the machine's own, so DeepSpeed takes it for missing.
            variables |= shell.prepended("LIBRARY_PATH", self._empty_libaio)
        elif tools:
            for name in ("LIBRARY_PATH", "LD_LIBRARY_PATH"):
                variables |= shell.prepended(name, tools / "aio" / "lib")
        return variables

    def _install_tools(self) -> Path | None:
        log = self.shell.log
        if not self.plan.pins.toolchain_lock(TOOLS).exists():
            log.note("Building without ccache: none is pinned for this kind of processor.")
            return None
        try:
            packages = self.plan.pins.toolchain_packages(TOOLS)
            return install_toolchain(self.plan, self.shell, TOOLS, packages, _set_libaio_apart)
        except NeedsNetwork:
            log.note("Building without the pinned ccache and libaio: the cache and the wheelhouse lack them.")
            return None


def _host_compiler_of_nvcc(shell: Shell) -> str:
    compiler = host_compiler(shell.variables)
    return file_sha256(Path(compiler)) if compiler else ""


def _set_libaio_apart(folder: Path) -> None:
    """The prefix also has ccache's own libstdc++, which nothing else may pick up."""
    for kind in ("include", "lib"):
        (folder / "aio" / kind).mkdir(parents=True)
        for file in (folder / "prefix" / kind).glob("libaio.*"):
            shutil.copy(file, folder / "aio" / kind)


def _write_wrappers(folder: Path) -> None:
    empty_folder(folder)
    launch = f"exec {shlex.quote(sys.executable)} -I -m {launcher.__name__}"
    scripts = {
        # No exec: ccache passes on a status of 137, but not that the compiler was killed.
        PREFIX_SCRIPT: '"$@" $DSCI_UNHASHED_FLAGS\nexit $?',
        launcher.CXX_WRAPPER: f'{launch} cxx "$@"',
        launcher.NVCC_WRAPPER: f'{launch} nvcc "$@"',
    }
    for name, line in scripts.items():
        (folder / name).write_text(f"#!/bin/sh\n{line}\n")
        (folder / name).chmod(0o755)
