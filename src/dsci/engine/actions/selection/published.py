"""Maps that a repository offers to its clones. Each is a git ref, so whoever can clone can fetch it.

`refs/dsci/maps/JOB/TIME-COMMIT` is a commit with one file, the map. A plain clone or fetch leaves it out.
"""

import re
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path

from dsci.engine.actions.selection.stored import IN_RUN_FOLDER, fetched_file, keep_fetched
from dsci.engine.actions.selection.use_map import LARGEST_FILE, NoChoice, UseMap, decode_map, encode_map
from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import Command, Finished, Shell
from dsci.host.files import digest, write_atomically
from dsci.host.git import OWN_AUTHOR, Git
from dsci.model.errors import Failure
from dsci.model.job import DEEPSPEED
from dsci.store.home import Home

_REFS = "refs/dsci/maps"
_NAME = re.compile(r"\d{8}T\d{6}\.\d{6}Z-[0-9a-f]{40,64}")
# A branch may be two weeks behind the nightly.
_MAPS_KEPT = 14
# The nearest may be damaged, or of a later release.
_MAPS_TRIED = 2
_SECONDS_TO_LIST = 15
_SECONDS_TO_TRANSFER = 120
# Otherwise each job of each check would wait for a silent remote.
_MINUTES_WITHOUT_ASKING_AGAIN = 10


class _NoAnswer(Failure):
    """The remote took too long."""


@dataclass(frozen=True)
class PublishedMaps:
    """The maps of one job in one remote repository."""

    shell: Shell
    url: str
    job: str

    def names(self) -> list[str]:
        """Newest first."""
        listing = ["git", "ls-remote", "--", self.url, self._ref("*")]
        lines = self._transfer("Listing the maps", listing, _SECONDS_TO_LIST).lines
        names = (line.rpartition(f"\t{self._ref('')}")[2] for line in lines)
        return sorted(filter(_NAME.fullmatch, names), reverse=True)

    def fetch(self, name: str) -> UseMap:
        with _own_repository(self.shell) as git:
            # A server that can filter, as GitHub's does, holds back a file that is too large.
            fetch = ["fetch", "--quiet", "--no-tags", "--depth=1", f"--filter=blob:limit={LARGEST_FILE + 1}"]
            command = git.command("-c", f"remote.maps.url={self.url}", *fetch, "maps", self._ref(name))
            self._transfer("Fetching the map", command)
            is_held_back = "\n?" in git.text("rev-list", "--objects", "--missing=print", "FETCH_HEAD")
            file = f"FETCH_HEAD:{IN_RUN_FOLDER}"
            if is_held_back or int(git.text("cat-file", "-s", file)) > LARGEST_FILE:
                raise NoChoice(f"The map in {self._ref(name)} is larger than {LARGEST_FILE >> 20} MiB.")
            use = decode_map(git.output("cat-file", "blob", file), self._ref(name))
        if (use.origin.identity.job, use.origin.commit) != (self.job, commit_in(name)):
            raise NoChoice(f"The map in {self._ref(name)} is of another job or commit.")
        return use

    def publish(self, use: UseMap) -> str:
        """Add a map, and delete the oldest ones. Gives its ref."""
        ref = self._ref(f"{datetime.now(timezone.utc):%Y%m%dT%H%M%S.%fZ}-{use.origin.commit}")
        deletions = [f":{self._ref(name)}" for name in self.names()[_MAPS_KEPT - 1 :]]
        with _own_repository(self.shell) as git:
            blob = git.output("hash-object", "-w", "--stdin", given=encode_map(use)).decode().strip()
            tree = git.output("mktree", given=f"100644 blob {blob}\t{IN_RUN_FOLDER}\n".encode()).decode()
            commit = git.text("commit-tree", "--no-gpg-sign", "-m", f"The map of {self.job}", tree.strip())
            push = git.command(
                "push", "--quiet", "--no-verify", "--", self.url, f"{commit}:{ref}", *deletions
            )
            self._transfer("Pushing the map", push)
        return ref

    def _ref(self, name: str) -> str:
        return f"{_REFS}/{self.job}/{name}"

    def _transfer(
        self, what: str, arguments: Sequence[str], seconds: float = _SECONDS_TO_TRANSFER
    ) -> Finished:
        command = Command(arguments, variables={"GIT_TERMINAL_PROMPT": "0"})
        finished = self.shell.attempt(command, timeout=seconds, live=False)
        if finished.outcome.timed_out:
            raise _NoAnswer(f"{what} took over {seconds:g} s.")
        if not finished.ok:
            raise finished.failure(what)
        return finished


def commit_in(name: str) -> str:
    return name.rpartition("-")[2]


def url_of(checkout: Git, remote: str) -> str:
    """`remote` is a remote's name, an address or a folder."""
    url = checkout.text("ls-remote", "--get-url", "--", remote)
    return str(checkout.folder / url) if (checkout.folder / url).is_dir() else url


def fetch_newest(plan: Plan, shell: Shell, checkout: Git, base: str) -> str:
    """Keep the published map that is nearest to the commit `base`. Gives what went wrong, if anything did."""
    problems: list[str] = []
    for url, place in _places(plan, checkout).items():
        silence = plan.home.maps / f"silent-{digest(url)}"
        if silence.exists() and time.time() - silence.stat().st_mtime < 60 * _MINUTES_WITHOUT_ASKING_AGAIN:
            problems.append(
                f"{place} did not answer, and is asked again after {_MINUTES_WITHOUT_ASKING_AGAIN} min."
            )
            continue
        try:
            if _keep_nearest(PublishedMaps(shell, url, plan.job.name), plan.home, checkout, base):
                return ""
        except Failure as failure:
            problems.append(f"{place} gave no map. {failure.cause.message}")
            if isinstance(failure, _NoAnswer):
                write_atomically(silence, b"")
    return " ".join(problems)


def _keep_nearest(published: PublishedMaps, home: Home, checkout: Git, base: str) -> bool:
    """False if the remote has no maps. Raises NoChoice if none of them serves."""
    if not (names := published.names()):
        return False
    refusals = []
    for name in _nearest_first(names, checkout, base)[:_MAPS_TRIED]:
        try:
            if not (file := fetched_file(home, published.job, name)).exists():
                keep_fetched(file, published.fetch(name))
                published.shell.log.say(f"Fetched the map of {commit_in(name)[:12]}.")
            return True
        except NoChoice as refusal:
            refusals.append(refusal)
    raise next(iter(refusals), NoChoice("Its maps are of commits that this clone lacks. Fetch more history."))


def _places(plan: Plan, checkout: Git) -> dict[str, str]:
    """A name for each address, which may hold a token. A fork has no maps, so DeepSpeed's is asked last."""
    remotes = checkout.text("remote").splitlines()
    names = [name for name in ("upstream", "origin") if name in remotes]
    places = {url_of(checkout, name): f"The remote {name}" for name in names}
    if plan.job.workflow.has_use_map:
        places.setdefault(plan.pins.repository(DEEPSPEED).url, "DeepSpeed's repository")
    return places


def _nearest_first(names: list[str], checkout: Git, base: str) -> list[str]:
    usable = [name for name in names if checkout.find_commit(commit_in(name))]
    return sorted(usable, key=lambda name: checkout.commits_between(commit_in(name), base))


@contextmanager
def _own_repository(shell: Shell) -> Iterator[Git]:
    """Nothing is written to the user's."""
    with tempfile.TemporaryDirectory(prefix="dsci-map-") as folder:
        git = Git(Path(folder), shell.variables, OWN_AUTHOR)
        git.output("init", "--quiet")
        yield git
