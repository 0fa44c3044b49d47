"""Checkouts of single commits, through one shared store of objects for each repository."""

import re
import tarfile
from pathlib import Path
from urllib.parse import unquote

from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import Arguments, Command, Shell
from dsci.engine.prepare.sources.files import NeedsNetwork, in_wheelhouse
from dsci.host.files import digest, empty_folder, remove, unpack, write_atomically
from dsci.host.git import AS_COMMITTED, Git
from dsci.model.errors import Failure
from dsci.model.source import GitRef
from dsci.store.entries import ensure_entry, is_whole, making

_COMMIT = re.compile(r"[0-9a-f]{40}")
_SHORT_COMMIT = re.compile(r"[0-9a-f]{7,39}")
# The wheelhouse's archives of checkouts name their commit in this file.
_COMMIT_FILE = "commit"
_FETCH = ("fetch", "--quiet", "--no-tags", "--depth=1", "--")


def first_fetch(plan: Plan, name: str, remote: GitRef) -> Command:
    """The command that gets a ref's commit from the network, unless the store has it."""
    commit = remote.ref if _COMMIT.fullmatch(remote.ref) else f"<the commit of {remote.ref}>"
    return _fetch_into_store(_store(plan, name, remote), remote.url, commit)


def archive_name(name: str, remote: GitRef, submodules: bool = True) -> str:
    return f"{name}-{digest(remote.url, remote.ref)}{_name_suffix(submodules)}.git.tar.gz"


def checkout(
    plan: Plan, shell: Shell, name: str, remote: GitRef, submodules: bool = True
) -> tuple[Path, str]:
    """Give a read-only folder with a ref's files, LFS included, and the ref's commit."""
    store = shell.hold(_store(plan, name, remote))
    # An archive with submodules also serves a job that needs none.
    carried = in_wheelhouse(plan, archive_name(name, remote, submodules)) or in_wheelhouse(
        plan, archive_name(name, remote)
    )
    with making(store):
        commit = _resolve(shell, store, remote, carried)

        def fill(folder: Path) -> None:
            if carried and _archived_commit(carried) == commit:
                unpack(carried, folder)
            elif _out_of_reach(shell, remote):
                raise NeedsNetwork(str(remote))
            else:
                tree = folder / "tree"
                shell.with_retries(lambda: _check_out(shell, store, remote.url, commit, tree, submodules))
                (folder / _COMMIT_FILE).write_text(commit)

        entry = shell.hold(_entry(plan, name, commit, submodules))
        ensure_entry(entry, fill)
    return entry / "tree", commit


def is_cached(plan: Plan, name: str, remote: GitRef, submodules: bool = True) -> bool:
    """Whether `checkout` needs no network. A branch or tag is always looked up."""
    return is_whole(_entry(plan, name, remote.ref, submodules))


def _entry(plan: Plan, name: str, commit: str, submodules: bool) -> Path:
    return plan.home.sources / f"{name}-{commit}{_name_suffix(submodules)}"


def pack(tree: Path, target: Path) -> None:
    """Write a checkout's archive for a wheelhouse."""
    with tarfile.open(target, "w:gz", compresslevel=3) as archive:
        archive.add(tree.parent / _COMMIT_FILE, _COMMIT_FILE)
        archive.add(tree, tree.name)


def remote_commit(shell: Shell, remote: GitRef) -> str:
    """What a branch or tag names now, or empty if there is none of that name."""
    ref = remote.ref
    # The commit behind an annotated tag comes before the tag itself.
    names = [f"{ref}^{{}}", ref, f"refs/tags/{ref}^{{}}", f"refs/tags/{ref}", f"refs/heads/{ref}"]
    command = Command(["git", "ls-remote", "--", remote.url, *names])
    listing = shell.with_retries(
        lambda: shell.execute(f"Asking {remote.url} for {ref}", command, timeout=300)
    )
    commits = {name: commit for commit, name in re.findall(r"^([0-9a-f]{40})\t(.+)$", listing, re.MULTILINE)}
    return next((commits[name] for name in names if name in commits), "")


def _store(plan: Plan, name: str, remote: GitRef) -> Path:
    return plan.home.git / f"{name}-{digest(remote.url)}"


def _fetch_into_store(store: Path, url: str, commit: str) -> Command:
    git: Arguments = ["git", "--git-dir", store / "repository", "-c", "gc.auto=0"]
    return Command([*git, *_FETCH, url, f"{commit}:refs/dsci/{commit}"])


def _name_suffix(submodules: bool) -> str:
    """A checkout without submodules must never be taken for a whole one."""
    return "" if submodules else "-no-submodules"


def _out_of_reach(shell: Shell, remote: GitRef) -> bool:
    """Offline, a repository on this machine is still there, also if only git's `insteadOf` leads to it."""
    if not shell.offline:
        return False
    url = shell.ask(["git", "ls-remote", "--get-url", "--", remote.url]) or ""
    return not (url.startswith(("file://", "/")) and Path(unquote(url.removeprefix("file://"))).exists())


def _resolve(shell: Shell, store: Path, remote: GitRef, carried: Path | None) -> str:
    if _COMMIT.fullmatch(remote.ref):
        return remote.ref
    remembered = store / "resolved" / digest(remote.ref)
    known = remembered.read_text() if remembered.exists() else ""
    if _out_of_reach(shell, remote):
        if not (carried or known):
            raise NeedsNetwork(str(remote))
        return _archived_commit(carried) if carried else known
    abbreviated = _SHORT_COMMIT.fullmatch(remote.ref)
    if abbreviated and known.startswith(remote.ref):
        return known
    commit = remote_commit(shell, remote) or (_expand(shell, store, remote) if abbreviated else "")
    if not commit:
        raise Failure(f"{remote.url} has no branch, tag or commit {remote.ref!r}.")
    write_atomically(remembered, commit.encode())
    return commit


def _expand(shell: Shell, store: Path, remote: GitRef) -> str:
    """No server expands an abbreviated commit, so that takes the whole history."""
    history = store / "history"

    def clone() -> None:
        remove(history)
        command = Command(["git", "clone", "--quiet", "--bare", "--filter=tree:0", "--", remote.url, history])
        shell.execute(f"Fetching the history of {remote.url}", command)

    shell.with_retries(clone)
    found = shell.ask(
        ["git", "--git-dir", history, "rev-parse", "--verify", "--quiet", f"{remote.ref}^{{commit}}"]
    )
    remove(history)
    return found or ""


def _check_out(shell: Shell, store: Path, url: str, commit: str, tree: Path, submodules: bool) -> None:
    objects = store / "repository"
    # A fetch that failed or was killed may have left locks and half a pack.
    intact = store / "intact"
    if not intact.exists():
        shell.execute(
            "git init", Command(["git", "init", "--quiet", "--bare", empty_folder(objects)]), live=False
        )
    intact.unlink(missing_ok=True)
    shell.execute(f"Fetching {commit} from {url}", _fetch_into_store(store, url, commit))
    empty_folder(tree)
    steps: list[Arguments] = [
        ["init", "--quiet", "--template="],
        ["remote", "add", "origin", "--", url],
        ["-c", "protocol.file.allow=always", *_FETCH, objects.as_uri(), f"refs/dsci/{commit}"],
        ["checkout", "--quiet", "--detach", commit],
    ]
    if submodules:
        steps.append(["submodule", "update", "--quiet", "--init", "--recursive", "--depth=1"])
    git = Git(tree, settings=AS_COMMITTED)
    for arguments in steps:
        command = Command(git.command(*arguments), variables={"GIT_LFS_SKIP_SMUDGE": "1"})
        shell.execute(f"Checking out {url}", command, live=False)
    intact.touch()
    _pull_large_files(shell, tree, url)
    remove(tree / ".git")


def _pull_large_files(shell: Shell, tree: Path, url: str) -> None:
    git = Git(tree, shell.variables)
    if not git.ask("ls-files", ":(attr:filter=lfs)"):
        return
    if not shell.which("git-lfs"):
        raise Failure(f"{url} keeps files in Git LFS.", "Install git-lfs: apt install git-lfs.")
    shell.execute("git lfs install", Command(git.command("lfs", "install", "--local")), live=False)
    shell.execute(f"Fetching the large files of {url}", Command(git.command("lfs", "pull")))


def _archived_commit(path: Path) -> str:
    with tarfile.open(path) as archive:
        first = archive.next()
        stream = first and archive.extractfile(first)
        commit = stream.read(40).decode() if stream else ""
    if not _COMMIT.fullmatch(commit):
        raise Failure(f"{path} is not a checkout's archive.", "Fill the wheelhouse again.")
    return commit
