"""The ops that a change reaches."""

from pathlib import PurePosixPath

from dsci.engine.actions.selection.change import Change
from dsci.engine.actions.selection.native import includers_of, reached_from
from dsci.engine.core.plan import Plan
from dsci.engine.prepare.sources.builders import Builder, builders_in, sources_of_all_builders
from dsci.engine.prepare.sources.tree import NATIVE_SUFFIXES


def reached_ops(plan: Plan, change: Change) -> list[str]:
    """Of those that the job builds. The fewer sources an op is known to have, the earlier it comes."""
    root = change.now.root
    own = root / "op_builder" / plan.builds_for.name
    found = builders_in(own if own.is_dir() else own.parent)
    builders = [one for one in found if one.variable not in plan.job.build.disabled]
    builders.sort(key=lambda one: (not one.sources, len(one.sources), one.op))
    if any(map(_concerns_all_ops, change.files)):
        return [one.op for one in builders]
    reached = {one.op for one in builders if str(one.file.relative_to(root)) in change.files}
    if native := [path for path in change.files if path.endswith(NATIVE_SUFFIXES)]:
        includers = includers_of(
            [*change.base.ending_in(NATIVE_SUFFIXES).items(), *change.now.read(native).items()]
        )
        claimed = sources_of_all_builders(root)
        for path in native:
            reached |= _ops_with(reached_from(path, includers), builders, claimed)
    return [one.op for one in builders if one.op in reached]


def _concerns_all_ops(path: str) -> bool:
    file = PurePosixPath(path)
    is_shared_builder = file.parent.name == "op_builder" and file.name in ("builder.py", "all_ops.py")
    return path == "setup.py" or is_shared_builder


def _ops_with(files: set[str], builders: list[Builder], claimed: set[str]) -> set[str]:
    """An op whose sources are not known may have a file with its name, or any that no builder has claimed."""
    unknown = {one.op for one in builders if not one.sources}
    ops = {one.op for one in builders if one.sources & files}
    ops |= {op for op in unknown if any(op in file for file in files)}
    return ops if ops or files & claimed else unknown
