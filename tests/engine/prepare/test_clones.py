"""Whatever a clone's settings, its private copy holds what a runner's checkout would."""

import os
import subprocess

import pytest
from support.repositories import commit, git, write

from dsci.engine.actions.selection.origin import _edited
from dsci.engine.actions.selection.versions import CommitFiles, WorkingFiles
from dsci.engine.prepare.sources.tree import Tree
from dsci.engine.prepare.sources.working_tree import WorkingTree
from dsci.host.git import Git
from dsci.store.home import Home
from dsci.store.mirror import mirror

SETTINGS = [
    ["core.autocrlf=true"],
    ["core.autocrlf=input"],
    ["core.eol=crlf"],
    ["core.symlinks=false"],
    ["core.fileMode=false"],
    ["core.autocrlf=yes", "core.symlinks=off", "core.fileMode=0", "core.ignoreStat=true"],
]


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    folder = tmp_path_factory.mktemp("origin")
    attributes = "*.auto text=auto\n*.text text\n*.bat eol=crlf\n*.raw -text\n"
    write(folder, dict.fromkeys(["ops/a.py", "b.auto", "c.text", "d.bat", "run"], "one\ntwo\n"))
    for name in ("windows.py", "e.raw"):
        (folder / name).write_bytes(b"one\r\ntwo\r\n")
    (folder / "run").chmod(0o755)
    for link, target in {"package/ops": "../ops", "start": "run", "loop": "loop", "broken": "gone"}.items():
        (folder / link).parent.mkdir(exist_ok=True)
        (folder / link).symlink_to(target)
    commit(folder, {".gitattributes": attributes})
    return folder


def cloned(origin, folder, settings=()):
    git(origin, "clone", "--quiet", *(f"--config={setting}" for setting in settings), origin, folder)
    for key, _, value in (setting.partition("=") for setting in settings):
        git(folder, "config", "--replace-all", key, value)
    return folder


def copied(clone):
    tree = WorkingTree(clone, os.environ)
    names = [*tree.tracked_files(()), *tree.untracked_files(())]
    return mirror(clone, names, clone.with_suffix(".copy"), converted=tree.converted_files())


@pytest.mark.parametrize("settings", SETTINGS, ids=" ".join)
def test_a_clean_clone_gives_the_same_copy_and_no_edit(origin, tmp_path, settings):
    clone = cloned(origin, tmp_path / "odd", settings)
    if any("fileMode" in setting for setting in settings):
        (clone / "run").chmod(0o644)
        (clone / "b.auto").chmod(0o755)
    assert copied(clone) == copied(cloned(origin, tmp_path / "plain"))
    assert (tmp_path / "odd.copy/package/ops/a.py").read_bytes() == b"one\ntwo\n"
    tree = WorkingTree(clone, os.environ)
    assert not tree.changed_tracked_files() and not list(tree.hidden())


@pytest.mark.parametrize("settings", SETTINGS[:5], ids=" ".join)
def test_edits_are_copied_as_their_commit_would_be_checked_out(origin, tmp_path, settings):
    clone = cloned(origin, tmp_path / "odd", settings)
    for name in ("ops/a.py", "b.auto", "c.text", "d.bat", "e.raw", "windows.py", "new.py", "new.auto"):
        (clone / name).write_bytes(b"three\r\nfour\r\n")
    (clone / "new.py").chmod(0o755)
    before = copied(clone)
    commit(clone)
    assert before == copied(cloned(clone, tmp_path / "runner"))


CHECK_OUT_AGAIN = "git ls-files -z | xargs -0 rm && git checkout ."
HABITS = {
    "local attributes": f"echo '* text=auto eol=crlf' > .git/info/attributes && {CHECK_OUT_AGAIN}",
    "global attributes": f"echo '*.py eol=crlf' > ../mine && git config core.attributesFile ../mine && {CHECK_OUT_AGAIN}",
    "a link for a folder": "mv ops moved && ln -s moved ops",
    "a folder for a file": "rm run && mkdir run && touch run/a run/b.o && echo '*.o' > .gitignore",
    "a worktree inside": "git worktree add inside",
    "a link that cannot be followed": f"ln -s {'n' * 300} far",
}


@pytest.mark.parametrize("habit", HABITS)
def test_the_copy_holds_what_git_would_commit(tmp_path, habit):
    commit(tmp_path / "origin", {"ops/a.py": "one\n", "run": "two\n"})
    clone = cloned(tmp_path / "origin", tmp_path / "odd")
    subprocess.run(HABITS[habit], shell=True, cwd=clone, check=True, capture_output=True)
    before = copied(clone)
    commit(clone)
    assert before == copied(cloned(clone, tmp_path / "runner"))


def test_a_submodule_is_copied_without_the_files_that_it_ignores(tmp_path):
    commit(tmp_path / "inner", {".gitignore": "*.o", "a.py": ""})
    commit(tmp_path / "outer")
    git(tmp_path / "outer", "submodule", "add", tmp_path / "inner", "sub")
    write(tmp_path / "outer", {"sub/stale.o": "", "sub/new.py": ""})
    assert set(copied(tmp_path / "outer")) == {".gitmodules", "sub/.gitignore", "sub/a.py", "sub/new.py"}


@pytest.mark.skipif(os.getuid() != 0, reason="only root can give files away")
def test_another_users_clone_is_read(origin, tmp_path):
    clone = cloned(origin, tmp_path / "theirs")
    git(clone, "worktree", "add", "--quiet", tmp_path / "worktree")
    for path in list(tmp_path.rglob("*")):
        os.lchown(path, 4321, 4321)
    for folder in (clone, tmp_path / "worktree"):
        assert Git(folder).text("rev-parse", "--is-shallow-repository") == "false" and copied(folder)


@pytest.mark.parametrize("settings", [SETTINGS[0], SETTINGS[3], SETTINGS[4]], ids=" ".join)
def test_choosing_tests_sees_only_real_edits(origin, tmp_path, settings):
    clone = cloned(origin, tmp_path / "odd", settings)
    committed, working = CommitFiles(clone, "HEAD"), WorkingFiles(clone, Home(tmp_path / "home"))
    names = ["ops/a.py", "run", "start", "loop", "windows.py"]
    assert working.read(names) == committed.read(names)
    assert list(map(working.mode, names)) == list(map(committed.mode, names))
    (clone / "c.text").write_text("edited")
    assert _edited(committed, Tree(clone.with_suffix(".copy"), "HEAD", copied(clone))) == ["c.text"]
