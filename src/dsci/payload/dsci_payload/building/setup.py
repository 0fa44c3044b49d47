"""Runs a project's setup.py unchanged, but notes its compile and link commands instead of running them."""

from __future__ import annotations

import os
import runpy
import shlex
import sys
from pathlib import Path
from typing import Any

from dsci_payload.building.setup_inputs import InputWatcher
from dsci_payload.exchange import serve
from dsci_payload.patches import patch, report_missing


def run_setup_py(request: dict[str, Any]) -> dict[str, Any]:
    folder = Path(request["folder"])
    sys.path.insert(0, os.getcwd())
    inputs = InputWatcher()
    extensions = _note_commands(folder)
    ops = None
    if "ops" in request:
        from dsci_payload.building.ops import OpRequest

        ops = OpRequest(request)
    if os.path.exists("setup.py"):
        sys.argv = ["setup.py", "--quiet", "build", f"--build-base={folder / 'build'}"]
        sys.argv += ["bdist_wheel", "--skip-build", f"--dist-dir={folder}", *request.get("arguments", [])]
        runpy.run_path(os.path.abspath("setup.py"), run_name="__main__")
    else:
        from setuptools import build_meta

        build_meta.build_wheel(str(folder))
    return {
        "wheel": str(next(folder.glob("*.whl"))),
        "extensions": extensions,
        "ops": ops.outcome(extensions) if ops else [],
        "inputs": inputs.noted(),
    }


def _note_commands(folder: Path) -> list[dict[str, Any]]:
    """Gives a list that fills as setup.py gets to each extension."""
    extensions: list[dict[str, Any]] = []

    def note_extension(self: Any, extension: Any) -> None:
        commands: list[list[str]] = []
        # Two extensions can compile one source with different flags.
        self.build_temp = str(folder / "objects" / extension.name)
        _note_programs(self.compiler, commands)
        if "torch.utils.cpp_extension" in sys.modules:
            _note_ninja_compiles(commands)
        build_extension(self, extension)
        if not commands or "-c" in commands[-1]:
            # The link went by unseen, so setuptools now starts its programs in some other way.
            report_missing("distutils.ccompiler:CCompiler.spawn")
        *compiles, link = commands
        library = os.path.relpath(link[link.index("-o") + 1], self.build_lib)
        # The folder that becomes the wheel is deleted afterwards.
        link[link.index("-o") + 1] = os.path.join(self.build_temp, os.path.basename(library))
        extensions.append({"module": extension.name, "library": library, "compiles": compiles, "link": link})

    build_extension = patch("setuptools.command.build_ext:build_ext.build_extension", note_extension)
    return extensions


def _note_programs(compiler: Any, commands: list[list[str]]) -> None:
    def note(command: list[Any], **_: Any) -> None:
        commands.append(list(map(str, command)))

    # In a setuptools that has both, `spawn` only passes the command on to `call`.
    if hasattr(compiler, "call"):
        patch("distutils.ccompiler:CCompiler.call", note, on=compiler)
    else:
        patch("distutils.ccompiler:CCompiler.spawn", note, on=compiler)


def _note_ninja_compiles(commands: list[list[str]]) -> None:
    def note(**given: Any) -> None:
        if given.get("cuda_dlink_post_cflags"):
            raise NotImplementedError("relocatable device code needs a link step that the pool does not have")
        for source, output in zip(given["sources"], given["objects"]):
            compiler, kind = ("nvcc", "cuda_") if source.endswith((".cu", ".cuh")) else ("c++", "")
            before, after = (shlex.split(" ".join(given[kind + part])) for part in ("cflags", "post_cflags"))
            commands.append([compiler, *before, "-c", os.path.abspath(source), "-o", output, *after])

    patch("torch.utils.cpp_extension:_write_ninja_file_and_compile_objects", note)


if __name__ == "__main__":
    serve(run_setup_py)
