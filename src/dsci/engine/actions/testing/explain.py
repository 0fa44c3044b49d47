"""Giving a failed test its real cause: the exception of a rank, a compiler's error, or where it hung."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from dsci.engine.actions.testing.events import Activity, PytestRun
from dsci.model.case import Case, ChildError, Frame

_ERRORS_SHOWN = 4
# Its stack's first call with a relative path is the innermost one in the project.
_DEAD_RANK = re.compile(r"(?P<how>Rank \d+ died \(.*\))(:\n(  /.*\n)*  (?P<place>[^/].*:\d+) in )?")


def conclude(run: PytestRun, ending: str, last_output: list[str], root: Path) -> None:
    """Fail what pytest left unfinished. `ending` says how pytest ended, and `root` is the project's."""
    latest = {activity.id: activity for activity in run.activities if not activity.is_file}
    latest |= {activity.id: activity for activity in run.activities if activity.overdue}
    _find_unfinished_imports(run)
    for name, case in run.interrupted.items():
        was_ended = name in latest and latest[name].overdue
        if run.quit:
            if case.outcome == "failed" and "BdbQuit" not in case.message:
                run.finished[name] = case
        elif was_ended or not run.reached_maxfail:
            doing = "this file was being imported" if case.is_file else "this test was running"
            case.fail(f"While {doing}, {ending}", "\n".join(last_output))
            run.finished[name] = case
    for name, activity in latest.items():
        if name in run.finished:
            explain(run.finished[name], activity, root)
    for case in run.finished.values():
        blame_the_compiler(case, run)


def blame_the_compiler(case: Case, run: PytestRun) -> None:
    """torch only says that the op did not build. A rank that waited for it only misses the library."""
    for op, error in run.compiler_errors.items():
        signs = (f"Error building extension '{op}'", f"/{op}.so: cannot open")
        if case.outcome == "failed" and any(sign in f"{case.message}{case.traceback}" for sign in signs):
            case.message, case.output = error.message, ""
            case.traceback = f"The JIT op {op} does not compile:\n{error.detail}\n{error.cure}".strip()
            if error.file:
                case.raised_at = f"{error.file}:{error.line}"


def _find_unfinished_imports(run: PytestRun) -> None:
    """Each worker imports every file, so another worker's success must not hide a hang or a crash."""
    hung = [activity for activity in run.activities if activity.is_file and activity.overdue]
    if hung:
        # pytest was ended for these. What else was under way is not to blame, and runs after the restart.
        run.interrupted.clear()
    for activity in hung or [activity for activity in run.under_way.values() if activity.is_file]:
        run.interrupted[activity.id] = Case(activity.id, file=activity.imported_file, is_file=True)


def frames_in_project(error: ChildError, root: Path) -> list[Frame]:
    return [frame for frame in error.frames if Path(frame.file).is_relative_to(root)]


def explain(case: Case, activity: Activity, root: Path) -> None:
    case.debugged = activity.debugged
    if activity.overdue:
        # pytest saw only a killed process, which it would even excuse in a test marked xfail.
        earlier = f"{case.traceback}\n\n" if case.failed_again_later else ""
        case.outcome, case.overdue, case.message = "failed", True, activity.overdue
        stacks = activity.stacks.replace(f"{root}/", "")
        case.traceback = f"{earlier}{activity.overdue}.\n{stacks}"
        if died := _DEAD_RANK.search(stacks):
            case.message, case.raised_at = died["how"], died["place"] or ""
    if case.outcome != "failed":
        return
    case.rank_died = activity.rank_died
    # Any other exception is one that the test expected and caught.
    case.rank_errors = tuple(
        error
        for error in activity.errors
        if (error.rank and (activity.distributed or activity.overdue)) or _was_passed_on(error, case)
    )
    if not case.rank_errors:
        return
    first = case.rank_errors[0]
    case.message = first.message
    if frames := frames_in_project(first, root):
        case.raised_at = f"{os.path.relpath(frames[-1].file, root)}:{frames[-1].line}"
    # Without more to tell, pytest's own traceback shows only the pool.
    rest = [case.traceback] if case.overdue or case.failed_again_later else []
    case.traceback = "\n\n".join([*_tracebacks(case.rank_errors, root), *rest])


def _was_passed_on(error: ChildError, case: Case) -> bool:
    return "RemoteTraceback" in case.traceback and error.traceback.strip()[-500:] in case.traceback


def _tracebacks(errors: Sequence[ChildError], root: Path) -> list[str]:
    """Ranks that failed alike share one."""
    ranks: dict[str, list[str]] = {}
    for error in errors:
        ranks.setdefault(_without_plumbing(error.traceback).replace(f"{root}/", ""), []).append(error.rank)
    return [f"{_name(sorted(filter(None, names)))} failed:\n{text}" for text, names in ranks.items()][
        :_ERRORS_SHOWN
    ]


def _name(ranks: list[str]) -> str:
    if not ranks:
        return "A process of the test"
    return f"Rank {ranks[0]}" if len(ranks) == 1 else f"Ranks {', '.join(ranks)}"


def _without_plumbing(traceback: str) -> str:
    plumbing = r'(?m)^  File ".*/(multiprocessing/pool|dsci_payload/testing/ranks)\.py", .*\n(    .*\n)*'
    underlines = r"(?m)^ +[~^]+\n"
    return re.sub(underlines, "", re.sub(plumbing, "", traceback)).strip()
