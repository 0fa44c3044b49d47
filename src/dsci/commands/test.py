"""`dsci test`: typed where one would type `pytest`, with the same arguments."""

import os
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from dsci.commands.run_jobs import TEST_USAGE, run_jobs
from dsci.model.errors import UsageError
from dsci.model.job import Job
from dsci.model.options import USUAL_JOB, USUAL_RANKS, Options, parse_options, takes_words
from dsci.model.pytest_arguments import FROM_FILE, TEST, PytestArguments, looks_like_tests
from dsci.project.project import Project

# A job has these options too, but whoever types them here means pytest's.
_OF_PYTEST = ("--timeout", "--verbose")


@dataclass
class Typed:
    """The words of `dsci test`, sorted by whom they are for."""

    job: str = USUAL_JOB
    watch: bool = False
    options: list[str] = field(default_factory=list)
    for_pytest: list[str] = field(default_factory=list)

    @property
    def arguments(self) -> list[str]:
        """As `dsci run JOB` takes them."""
        return [*self.options, "--", *self.for_pytest]


def sort_words(arguments: Sequence[str]) -> Typed:
    typed, words = Typed(), deque(arguments)
    while words:
        word = words.popleft()
        name, equals, value = word.partition("=")
        count = None if name in _OF_PYTEST else takes_words(word)
        if word == "--":
            typed.for_pytest += words
            break
        # xdist's own --looponfail would watch the copy, for ever.
        if word in ("--watch", "--looponfail", "-f"):
            typed.watch = True
        elif name == "--job":
            if not (equals or words):
                raise UsageError("--job takes a job's name.", "`dsci run` lists them.")
            typed.job = value if equals else words.popleft()
        elif word in ("-h", "--help"):
            typed.options.append(word)
        elif count is None:
            typed.for_pytest.append(word)
        else:
            typed.options.append(word)
            if count == "1" and words:
                typed.options.append(words.popleft())
            while count == "*" and words and not (words[0].startswith("-") or _is_a_test(words[0])):
                typed.options.append(words.popleft())
    return typed


def run_tests(project: Project, arguments: Sequence[str]) -> int:
    typed = sort_words(arguments)
    job = project.job(typed.job)
    options = parse_options(job, typed.arguments, TEST_USAGE)
    if not job.all_phases:
        raise UsageError(f"{job.name} runs no tests.", f"`dsci run {job.name}` runs it.")
    if not (project.checkout or options.source):
        raise UsageError(
            f"{project.typed_in} is not in a DeepSpeed checkout.",
            "Type this in one, or name one with --source.",
        )
    typed.options = [*ranks_by_default(job, options), *typed.options]
    names_tests = PytestArguments.parse(typed.for_pytest).has(TEST, FROM_FILE) or options.failed
    if not names_tests and _is_among_the_tests(project, job):
        typed.for_pytest.insert(0, ".")
    if typed.watch:
        from dsci.commands.watch import watch

        return watch(project, job.name, typed.options, typed.for_pytest)
    return run_jobs(project, [job.name], typed.arguments, "dsci test")


def ranks_by_default(job: Job, typed: Options) -> list[str]:
    """`--failed` has the ranks of the run that failed."""
    is_on_cpu = "cpu" in (job.needs.accelerator, typed.accelerator)
    return ["--ranks", str(USUAL_RANKS)] if is_on_cpu and job.all_phases and not typed.failed else []


def _is_a_test(word: str) -> bool:
    return looks_like_tests(word) or os.path.exists(word)


def _is_among_the_tests(project: Project, job: Job) -> bool:
    """Then pytest would run only the tests of this folder."""
    checkout = project.checkout
    return bool(
        checkout and any(checkout / phase.folder in project.typed_in.parents for phase in job.all_phases)
    )
