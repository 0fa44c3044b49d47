"""The command that shows a bisection's failure again."""

import re
import shlex
from dataclasses import replace

from dsci.bisection.candidate import WORKING_TREE, Candidate
from dsci.bisection.judge import Judge
from dsci.bisection.request import BisectRequest
from dsci.bisection.search_space import SearchSpace
from dsci.host.actions import in_ci
from dsci.host.git import Git
from dsci.model.job import DEEPSPEED
from dsci.model.options import Options
from dsci.model.source import Checkout
from dsci.report.rerun import as_artifact


def repeat_command(request: BisectRequest, space: SearchSpace, judge: Judge, failing: Candidate) -> str:
    options = judge.scope_at(failing).applied_to(space.options_for(failing, private=False))
    options = replace(options, seed=judge.seeds.get(failing))
    if in_ci():
        options = _for_any_clone(options, request, dict(failing.revisions)[DEEPSPEED])
    tests = ["--", *options.pytest_arguments] if options.pytest_arguments else []
    return shlex.join(["dsci", "run", space.plan.job.name, *options.arguments(), *tests])


def _for_any_clone(options: Options, request: BisectRequest, revision: str) -> Options:
    """Whoever reads a runner's report has none of its folders."""
    if isinstance(source := request.plan.source, Checkout):
        # An address also serves a fork that has not fetched the commit. Credentials stay here.
        address = re.sub(r"^(https?://)[^/]*@", r"\1", Git(source.path).origin_url())
        repository = address if re.match(r"(https?|ssh|git)://|\w+@", address) else "."
        options = replace(options, source="" if revision == WORKING_TREE else f"{repository}@{revision}")
    if options.replay and request.red:
        options = replace(options, replay=as_artifact(request.red.record.job, request.red.record.shard))
    return replace(options, wheelhouse=None, offline=False)
