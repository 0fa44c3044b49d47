"""`dsci python`: an interpreter for editors, with the job's packages and variables, for the checkout itself.

It is an empty virtualenv, in which a `.pth` file calls `dsci_payload.environment.editor`.
"""

import os
import re
from pathlib import Path

from dsci.engine.actions.testing.command import variables_of_ranks
from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import Command
from dsci.engine.enter import prepared_without_a_run
from dsci.engine.prepare.compiling import launcher
from dsci.engine.prepare.packages.uv import uv
from dsci.engine.prepare.packages.virtualenv import site_packages
from dsci.engine.prepare.prepared import Prepared
from dsci.host.files import digest, remove
from dsci.host.json_files import write_json
from dsci.host.package_data import PAYLOAD
from dsci.model.errors import UsageError
from dsci.model.source import Checkout

# These are for installing, may hold a secret, or last only as long as a run.
_LEFT_OUT = re.compile(r"(UV|PIP|GIT|CCACHE)_.*|TMPDIR|VIRTUAL_ENV|DSCI_(PORT|SEMAPHORE)_.*")


def interpreter_for_editors(plan: Plan) -> Path:
    """The path depends only on the job and the checkout."""
    if not isinstance(plan.source, Checkout) or plan.options.is_remote:
        raise UsageError("An editor's interpreter is for a checkout on this machine.", "Type this in one.")
    checkout = plan.source.path
    with prepared_without_a_run(plan) as prepared:
        folder = prepared.shell.hold(plan.home.workspaces / f"{plan.job.name}-editor-{digest(checkout)[:8]}")
        venv, python = folder / "venv", prepared.virtualenv.interpreter.executable
        remove(venv)
        command = Command(uv("venv", "--quiet", "--no-project", "--python", python, venv))
        prepared.shell.execute("Making the virtualenv", command)
        packages, settings = prepared.virtualenv.site_packages, folder / "settings.json"
        write_json(settings, {"packages": str(packages), "variables": _variables(prepared, checkout, folder)})
        starter = (
            f"__import__('dsci_payload.environment.editor', fromlist=['start']).start({str(settings)!a})"
        )
        # An editor finds the folders to complete names from in plain lines like these.
        lines = [checkout, packages, PAYLOAD, f"import sys; {starter}"]
        (site_packages(venv) / "dsci_editor.pth").write_text("".join(f"{line}\n" for line in lines))
    return venv / "bin" / "python"


def _variables(prepared: Prepared, checkout: Path, folder: Path) -> dict[str, str]:
    variables = {**prepared.shell.variables, **variables_of_ranks(prepared, workers=0)}
    variables |= {
        "PATH": os.pathsep.join((str(folder / "venv" / "bin"), variables["PATH"])),
        # Nothing empties it, so ninja must judge what to build again, as it does under plain pytest.
        "TORCH_EXTENSIONS_DIR": str(folder / "jit" / digest(prepared.virtualenv.key, prepared.toolchain)),
        "TORCHINDUCTOR_CACHE_DIR": str(folder / "inductor"),
        launcher.TREE: str(checkout),
    }
    return {
        name: value
        for name, value in variables.items()
        if value != os.environ.get(name) and not _LEFT_OUT.fullmatch(name)
    }
