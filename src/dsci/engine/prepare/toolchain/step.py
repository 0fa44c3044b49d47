"""The step that provides the compilers."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from dsci.engine.core.plan import Plan
from dsci.engine.core.run import Run
from dsci.engine.core.variables import architectures
from dsci.engine.prepare.compiling import launcher
from dsci.engine.prepare.compiling.cache import PREFIX_SCRIPT, Compilers
from dsci.engine.prepare.needs import cxx_name
from dsci.engine.prepare.packages.virtualenv import Environment
from dsci.engine.prepare.sources.files import NotOffline
from dsci.engine.prepare.toolchain.cache_settings import apply_cache_settings
from dsci.engine.prepare.toolchain.conda import install_toolchain
from dsci.engine.prepare.toolchain.cuda import choose_toolkit, short
from dsci.host.files import digest, empty_folder, file_sha256
from dsci.host.hardware import cpu_field
from dsci.project.pins import toolchain_lock

TOOLS = "tools"


def preview(plan: Plan) -> Iterator[str]:
    yield f"Installs ccache and libaio from conda-forge into {plan.home.toolchains}."
    if plan.needs_cuda_toolkit:
        yield "CUDA_HOME=<the machine's toolkit if it suits torch, else the pinned one from conda-forge>"


def prepare_toolchain(environment: Environment) -> Compilers:
    run = environment.run
    versions = run.record.toolchain
    versions["python"] = environment.interpreter.markers["python_full_version"]
    cxx = run.which(cxx_name(run.variables)) or ""
    banner = run.execute("The C++ compiler", [cxx, "-E", "-v", "-x", "c++", os.devnull], live=False)
    versions["c++"] = next(iter(re.findall(r"^.*(?:gcc|clang) version .*\S", banner, re.MULTILINE)), cxx)
    nvcc = ""
    if run.plan.needs_cuda_toolkit:
        wanted = architectures(run.plan, run.record.hardware)
        toolkit = choose_toolkit(run, environment.inventory.torch_cuda, wanted)
        nvcc = str(toolkit.home / "bin" / "nvcc")
        run.variables["CUDA_HOME"] = str(toolkit.home)
        if short(toolkit.version) != short(environment.inventory.torch_cuda):
            # Older releases accept only the minor versions in a table of theirs. The major one is right.
            run.variables["DS_SKIP_CUDA_CHECK"] = "1"
        versions |= {"nvcc": toolkit.version, "toolkit": "pinned" if toolkit.pinned else str(toolkit.home)}
    tools = _tools(run)
    if not run.plan.has_libaio:
        _hide_libaio(run)
    ccache = str(tools / "prefix" / "bin" / "ccache") if tools else ""
    if ccache:
        versions["ccache"] = run.execute("ccache", [ccache, "--print-version"], live=False)
    for name, version in versions.items():
        run.say(f"{name}: {version}")
    if "CXX" in run.variables:
        run.variables["CXX"] = cxx
    run.use(run.plan.home.ccache).mkdir(exist_ok=True)
    _write_wrappers(run)
    compilers = Compilers(
        cxx=cxx,
        nvcc=nvcc,
        ccache=ccache,
        cache=str(run.plan.home.ccache),
        home=str(run.plan.home.root),
        programs=str(run.plan.workspace.programs),
        identity=digest(
            versions["c++"],
            file_sha256(Path(cxx)),
            _assembler(run, cxx),
            _host_compiler_of_nvcc(run) if nvcc else "",
        ),
        nvcc_version=versions.get("nvcc", ""),
        cpu=digest(*map(cpu_field, ("model name", "model", "flags", "CPU part", "Features"))),
        system_includes=tuple(re.findall(r"^ (/\S+)$", banner, re.MULTILINE)),
        extra_includes=(str(tools / "aio" / "include"),) if tools else (),
        debug_info=run.plan.options.debug_info,
    )
    apply_cache_settings(run, compilers)
    return compilers


def _assembler(run: Run, cxx: str) -> str | None:
    return run.ask([run.ask([cxx, "-print-prog-name=as"]) or "as", "--version"])


def _host_compiler_of_nvcc(run: Run) -> str:
    """nvcc compiles host code with CC or gcc, whatever CXX says."""
    compiler = run.which(run.variables.get("CC") or "gcc")
    return file_sha256(Path(compiler)) if compiler else ""


def _tools(run: Run) -> Path | None:
    if not toolchain_lock(TOOLS).exists():
        run.note("Building without ccache: none is pinned for this kind of processor.")
        return None
    try:
        tools = install_toolchain(run, TOOLS, _set_libaio_apart)
    except NotOffline:
        run.note("Building without the pinned ccache and libaio: the cache and the wheelhouse lack them.")
        return None
    if run.plan.has_libaio:
        for variable in ("LIBRARY_PATH", "LD_LIBRARY_PATH"):
            run.prepend(variable, tools / "aio" / "lib")
    return tools


def _hide_libaio(run: Run) -> None:
    """The linker finds an empty library before the machine's own, so DeepSpeed takes libaio for missing."""
    # gcc searches a folder of LIBRARY_PATH before the system's only if it is named lib.
    folder = empty_folder(run.plan.workspace.root / "no-libaio" / "lib")
    (folder / "libaio.so").write_text("/* This job runs without libaio. */\n")
    run.prepend("LIBRARY_PATH", folder)


def _set_libaio_apart(folder: Path) -> None:
    """The prefix also has ccache's own libstdc++, which nothing else may pick up."""
    for kind in ("include", "lib"):
        (folder / "aio" / kind).mkdir(parents=True)
        for file in (folder / "prefix" / kind).glob("libaio.*"):
            shutil.copy(file, folder / "aio" / kind)


def _write_wrappers(run: Run) -> None:
    folder = empty_folder(run.plan.workspace.programs)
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
    run.prepend("PATH", folder)
