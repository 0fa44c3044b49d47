"""Whether the commit at which a failing test appears has added it, or has only renamed or moved it."""

import re
from pathlib import Path, PurePosixPath

from dsci.bisection.candidate import WORKING_TREE
from dsci.bisection.culprits import Boundary
from dsci.bisection.judge import Judge
from dsci.bisection.search_space import SearchSpace
from dsci.bisection.symptom import NOT_THERE
from dsci.host.git import Git

_TEST_FILE = re.compile(r"test_.*\.py|.*_test\.py")
# Each costs a trial of the whole file.
_MOST_FILES = 3


def former_test(space: SearchSpace, judge: Judge, boundary: Boundary) -> str:
    """The id that the traced test had just before the boundary. Empty if it had the same, or was new."""
    culprit, before = boundary.culprit, boundary.last_good
    if not before or judge.absent.get(before) != NOT_THERE or judge.scope.replay or culprit.kind != "commit":
        return ""
    phase = next(phase for phase in space.plan.job.all_phases if phase.name == judge.symptom.phase)
    if phase.project != culprit.name:
        return ""
    repository = space.repository(culprit.name)
    git = Git(Path(repository.origin)) if culprit.first_bad == WORKING_TREE else repository.git
    test = judge.test_at(boundary.first_bad)
    for file in former_files(git, culprit.last_good, culprit.first_bad, test, phase.folder):
        if former := judge.find_test_in(file, before, boundary.first_bad):
            return former
    return ""


def former_files(git: Git, old: str, new: str, test: str, folder: str) -> list[str]:
    """The test files of `old` that `new` may have taken the test from, the likeliest first, from `folder`."""
    command = ("diff-index", old) if new == WORKING_TREE else ("diff-tree", "-r", old, new)
    listing = git.names(command[0], "-z", "--name-status", *command[1:], "--", folder or ".")
    statuses = {
        PurePosixPath(path): status
        for status, path in zip(listing[::2], listing[1::2], strict=True)
        if status != "A" and _TEST_FILE.fullmatch(PurePosixPath(path).name)
    }
    file, _, name = test.partition("::")
    class_or_function = name.partition("[")[0].partition("::")[0]
    word = re.compile(rf"\b{re.escape(class_or_function)}\b")
    texts = {path: git.text("cat-file", "blob", f"{old}:{path}") for path in statuses}
    naming = [path for path, text in texts.items() if name and word.search(text)]
    deleted_or_own = [path for path in statuses if statuses[path] == "D" or f"/{path}".endswith(f"/{file}")]
    paths = sorted(
        dict.fromkeys([*naming, *deleted_or_own]), key=lambda path: path.name != PurePosixPath(file).name
    )
    return [str(path.relative_to(folder)) for path in paths[:_MOST_FILES]]
