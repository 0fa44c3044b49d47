"""The user's settings for ccache, tried once before any source depends on them."""

import os
import re

from dsci.engine.core.run import Run
from dsci.engine.prepare.compiling.cache import Compilers
from dsci.engine.prepare.compiling.unit import Unit
from dsci.host.actions import event_name
from dsci.model.errors import Failure

_SETTINGS = ("DSCI_REMOTE_CACHE", "DSCI_CCACHE_SIZE")
# Code that nobody has merged must not decide what other runs link.
_UNTRUSTED_EVENTS = ("pull_request", "merge_group")
_ADDRESS = re.compile(r"[\w+]+:")
_PATIENCE_SECONDS = 3


def remote_storage(typed: str, event: str) -> str:
    """ccache takes a list of addresses, and a property belongs to the one before it."""
    if not event.startswith(_UNTRUSTED_EVENTS):
        return typed
    return " ".join(f"{word} read-only" if _ADDRESS.match(word) else word for word in typed.split())


def apply_cache_settings(run: Run, compilers: Compilers) -> None:
    named = [name for name in _SETTINGS if os.environ.get(name, "").strip()]
    if not (named and compilers.ccache):
        return
    typed = os.environ.get("DSCI_REMOTE_CACHE", "").strip()
    run.variables["CCACHE_REMOTE_STORAGE"] = remote_storage(typed, event_name())
    # What this machine compiled before the server was set, or emptied, goes there too.
    run.variables["CCACHE_RESHARE"] = "1"

    folder = run.plan.workspace.temporary / "trial"
    folder.mkdir()
    # A source that no cache has, so that the server gets asked.
    (folder / "trial.cpp").write_text(f"// {run.record.id}\n")
    unit = Unit(folder, False, (), "trial.cpp", "trial.o")
    variables = {
        **compilers.variables(unit),
        "CCACHE_READONLY": "1",
        "CCACHE_STATSLOG": str(folder / "counts"),
    }
    began = run.elapsed()
    # Not listed: ccache's complaints quote pieces of the address, and so of its password.
    if not run.attempt(
        compilers.command(unit), cwd=folder, variables=variables, timeout=120, listed=False
    ).ok:
        raise Failure(
            f"ccache refuses {' or '.join(named)}.",
            "An address starts with http://, redis:// or file:, and its password is percent-encoded. "
            "A size is written as 500M or 5G.",
        )
    if not re.search("remote_storage_(error|timeout)", (folder / "counts").read_text()):
        return
    if run.elapsed() - began > _PATIENCE_SECONDS:
        # Every file would wait for it again.
        del run.variables["CCACHE_REMOTE_STORAGE"]
        run.note("The remote compiler cache did not answer in time, so this run does without it.")
    else:
        run.note("The remote compiler cache is down or refuses this run, so more may have to be compiled.")
