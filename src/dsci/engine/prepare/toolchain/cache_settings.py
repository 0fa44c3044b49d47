"""The user's settings for ccache, tried once before any source depends on them."""

import os
import re
import secrets

from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import Shell
from dsci.engine.prepare.compiling.cache import Compilers
from dsci.engine.prepare.compiling.compile import compile_command
from dsci.engine.prepare.compiling.unit import Unit
from dsci.host.actions import event_name
from dsci.host.files import empty_folder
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


def remote_cache_variables(plan: Plan, shell: Shell, compilers: Compilers) -> dict[str, str]:
    named = [name for name in _SETTINGS if os.environ.get(name, "").strip()]
    if not (named and compilers.ccache):
        return {}
    typed = os.environ.get("DSCI_REMOTE_CACHE", "").strip()
    # With RESHARE, what this machine compiled before the server was set, or emptied, goes there too.
    variables = {"CCACHE_REMOTE_STORAGE": remote_storage(typed, event_name()), "CCACHE_RESHARE": "1"}

    folder = empty_folder(plan.workspace.temporary / "trial")
    # A source that no cache has, so that the server gets asked.
    (folder / "trial.cpp").write_text(f"// {secrets.token_hex()}\n")
    trial = {**variables, "CCACHE_READONLY": "1", "CCACHE_STATSLOG": str(folder / "counts")}
    command = compile_command(compilers, Unit(folder, False, (), "trial.cpp", "trial.o"))
    began = shell.log.elapsed()
    # Not listed: ccache's complaints quote pieces of the address, and so of its password.
    if not shell.with_variables(trial).attempt(command, timeout=120, listed=False).ok:
        raise Failure(
            f"ccache refuses {' or '.join(named)}.",
            "An address starts with http://, redis:// or file:, and its password is percent-encoded. "
            "A size is written as 500M or 5G.",
        )
    if not re.search("remote_storage_(error|timeout)", (folder / "counts").read_text()):
        return variables
    if shell.log.elapsed() - began > _PATIENCE_SECONDS:
        # Every file would wait for it again.
        shell.log.note("The remote compiler cache did not answer in time, so this run does without it.")
        return {}
    shell.log.note("The remote compiler cache is down or refuses this run, so more may have to be compiled.")
    return variables
