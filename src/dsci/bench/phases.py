"""The test cases: a job's set-up when nothing has changed, and what preloading the forkserver gains."""

from collections.abc import Iterator, Sequence

from dsci.bench.measure import Row, time_job
from dsci.host.home import Home
from dsci.model.errors import Failure
from dsci.model.job import Job
from dsci.model.record import Record
from dsci.report.results import load_results


def rows_of_tests(job: Job, options: Sequence[str]) -> Iterator[Row]:
    """On the user's own DSCI_HOME. The first run brings it up to date, and is not counted."""
    home = Home.locate()
    same_order = ["--seed", "1", *options]
    time_job(home, job.name, same_order)
    seconds, preloaded = time_job(home, job.name, same_order)
    _, plain = time_job(home, job.name, ["--no-preload", *same_order])
    if _outcomes(home, preloaded) != _outcomes(home, plain):
        raise Failure("Preloading changed the outcome of a test.", f"Compare {preloaded.id} with {plain.id}.")
    yield Row("All but pytest, with nothing changed", seconds - _testing(preloaded))
    yield Row("Tests, against --no-preload", _testing(preloaded), _testing(plain), "the same outcomes")


def _testing(record: Record) -> float:
    return sum(step.seconds for step in record.steps if step.name.startswith("test "))


def _outcomes(home: Home, record: Record) -> set[tuple[str, str, str]]:
    return {(case.phase, case.id, case.outcome) for case in load_results(home.runs / record.id).cases}
