"""The ops that a change reaches, read from their builders' text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from dsci.engine.actions.selection.change import Change
from dsci.engine.actions.selection.native import includers_of, reached_from
from dsci.engine.core.plan import Plan
from dsci.engine.prepare.sources.tree import NATIVE_SUFFIXES

_CLASS = re.compile(r"^class ", re.MULTILINE)
_SETTING = re.compile(r"""^\s+(NAME|BUILD_VAR)\s*=\s*['"](\w+)""", re.MULTILINE)
_SOURCE = re.compile(r"""(\w[\w.-]*\.(?:c|cc|cpp|cu))['"]""")


@dataclass(frozen=True)
class _Op:
    name: str
    builder: str
    # Their file names. Empty if the builder does not spell them out.
    sources: frozenset[str]


def reached_ops(plan: Plan, change: Change) -> list[str]:
    """Of those that the job builds. The ones with the fewest sources come first."""
    ops = sorted(_ops_of(plan, change.now.root), key=lambda op: (len(op.sources), op.name))
    in_builders = [path for path in change.files if PurePosixPath(path).parent.name == "op_builder"]
    if "setup.py" in change.files or any(
        path.endswith(("/builder.py", "/all_ops.py")) for path in in_builders
    ):
        return [op.name for op in ops]
    reached = {op.name for op in ops if op.builder in change.files}
    if native := [path for path in change.files if path.endswith(NATIVE_SUFFIXES)]:
        includers = includers_of(
            [*change.base.ending_in(NATIVE_SUFFIXES).items(), *change.now.read(native).items()]
        )
        for path in native:
            reached |= _users(ops, reached_from(path, includers), change)
    return [op.name for op in ops if op.name in reached]


def _users(ops: list[_Op], files: set[str], change: Change) -> set[str]:
    """An op whose sources are not known may have a file with its name, or else any that has no other op."""
    unknown = {op.name for op in ops if not op.sources}
    users = {op.name for op in ops if op.sources & files}
    users |= {name for name in unknown if any(name in file for file in files)}
    return users if users or _is_spoken_for(files, change) else unknown


def _ops_of(plan: Plan, root: Path) -> Iterator[_Op]:
    own = root / "op_builder" / plan.builds_for.name
    for file in sorted((own if own.is_dir() else own.parent).glob("*.py")):
        for body in _CLASS.split(file.read_text(errors="replace")):
            settings = dict(_SETTING.findall(body))
            if "NAME" in settings and settings.get("BUILD_VAR") not in plan.job.build.disabled:
                yield _Op(settings["NAME"], str(file.relative_to(root)), frozenset(_SOURCE.findall(body)))


def _is_spoken_for(files: set[str], change: Change) -> bool:
    """Whether any builder names one of the files, as that of an op for another accelerator may."""
    builders = (change.now.root / "op_builder").rglob("*.py")
    return any(files.intersection(_SOURCE.findall(file.read_text(errors="replace"))) for file in builders)
