"""For `doctor`: whether the servers that jobs download from answer, with the user's settings."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import Command, Shell
from dsci.engine.prepare.sources.checkouts import is_cached
from dsci.engine.prepare.toolchain.conda import address_of, toolchain_folder
from dsci.engine.prepare.toolchain.step import TOOLS
from dsci.host.downloads import Downloader
from dsci.host.package_settings import NETWORK_CURE, all_settings, index_url
from dsci.maintenance.hook_repositories import uncloned_hook_repositories
from dsci.model.errors import Cause, Failure
from dsci.model.job import DEEPSPEED
from dsci.model.source import GitRef
from dsci.store.entries import is_whole
from dsci.store.system_errors import explain_system_error

# A firewall that drops requests would otherwise hold `doctor` up for minutes.
_PATIENCE_SECONDS = 10
_GIT_CURE = "Check git's proxy, or name a mirror with `git config --global url.MIRROR.insteadOf URL`."

# It raises a Failure if the server is out of reach.
Question = Callable[[], None]


def unreachable(plans: list[Plan], shell: Shell) -> list[list[Cause]]:
    """For each plan, the servers that fail among those that it has yet to download from."""
    needed: list[dict[str, Question]] = [{} for _ in plans]
    for some, plan in zip(needed, plans, strict=True):
        # Broken pins are an obstacle of their own.
        with suppress(Failure):
            some.update(_questions(plan, shell))
    questions = {server: question for some in needed for server, question in some.items()}
    failures = {
        server: Cause(f"No answer within {_PATIENCE_SECONDS} s.", NETWORK_CURE) for server in questions
    }

    def ask(server: str) -> None:
        try:
            questions[server]()
            del failures[server]
        except Failure as failure:
            failures[server] = failure.cause
        except OSError as error:
            failures[server] = explain_system_error(error).cause

    threads = [threading.Thread(target=ask, args=(server,), daemon=True) for server in questions]
    for thread in threads:
        thread.start()
    deadline = time.monotonic() + _PATIENCE_SECONDS
    for thread in threads:
        thread.join(deadline - time.monotonic())
    causes = {
        server: Cause(f"{server} cannot be reached. {cause.message}", cause.cure)
        for server, cause in dict(failures).items()
    }
    return [[causes[server] for server in some if server in causes] for some in needed]


def _questions(plan: Plan, shell: Shell) -> Iterator[tuple[str, Question]]:
    if not os.path.exists(plan.workspace.python):
        yield "The package index", partial(_ask_index, shell)
    if plan.installs_deepspeed and plan.pins.toolchain_lock(TOOLS).exists():
        packages = plan.pins.toolchain_packages(TOOLS)
        if not is_whole(toolchain_folder(plan, TOOLS, packages)):
            yield "conda-forge", partial(Downloader(shell.variables).check, address_of(packages[0].file))
    remotes = [(item.name, plan.companion_remote(item), item.submodules) for item in plan.companions]
    if isinstance(plan.source, GitRef):
        remotes.append((DEEPSPEED, plan.source, True))
    for name, remote, submodules in remotes:
        if not is_cached(plan, name, remote, submodules):
            yield remote.url, partial(_ask_git, shell, remote.url)
    for url in uncloned_hook_repositories(plan):
        yield url, partial(_ask_git, shell, url)


def _ask_index(shell: Shell) -> None:
    is_local = index_url(all_settings(shell.variables)).startswith("file:")
    # Every job's lock has it. An image's folder of a few wheels must not stand in for the index.
    downloader = Downloader(shell.variables)
    if not downloader.files_of("packaging", lambda file: is_local or not file.url.startswith("file:")):
        raise Failure("It answers, but lacks the package `packaging`.", NETWORK_CURE)


def _ask_git(shell: Shell, url: str) -> None:
    command = Command(["git", "ls-remote", "--", url, "HEAD"], variables={"GIT_TERMINAL_PROMPT": "0"})
    finished = shell.attempt(command, timeout=_PATIENCE_SECONDS - 1, listed=False)
    if not finished.ok:
        raise finished.failure("git", _GIT_CURE)
