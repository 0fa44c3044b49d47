"""The test cases: a job's set-up when nothing has changed, its JIT ops, and its forkserver."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from dsci.bench.measure import Row, new_home, time_job
from dsci.bench.plain import plainly_prepared, quietly, time_plain_jit, time_plain_set_up
from dsci.engine.prepare.projects.deepspeed import BuildDeepSpeed, InstallDeepSpeed
from dsci.model.errors import Failure
from dsci.model.job import Job
from dsci.model.record import Record
from dsci.report.results import load_results
from dsci.store.home import Home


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


def rows_of_set_up(job: Job, options: Sequence[str], folder: Path) -> Iterator[Row]:
    """The product gets a new DSCI_HOME, and runs twice."""
    home = new_home(folder / "home")
    (first, cold), (seconds, warm) = (time_job(home, job.name, options) for _ in range(2))
    yield Row("The whole run, cold", first)
    yield Row("The whole run, with nothing changed", seconds)
    with plainly_prepared(job, options, folder) as prepared:
        # The default index has neither of these torches.
        plan = prepared.plan
        plain = 0.0 if plan.uses_host_torch or plan.stack.torch_index else time_plain_set_up(prepared, folder)
        yield Row("Set-up, with nothing changed", seconds - _testing(warm), plain)
        if plan.jit_ops:
            built = quietly(BuildDeepSpeed(prepared))
            quietly(InstallDeepSpeed(built.prepared, built.wheel))
            plain = time_plain_jit(prepared, folder)
            for state, record in (("cold", cold), ("warm", warm)):
                step = next(step for step in record.steps if step.name == "jit ops")
                compiled = sum(item.outcome == "compiled" for item in record.compilations)
                yield Row(
                    f"JIT ops, {state}",
                    step.seconds,
                    plain if record is cold else 0.0,
                    f"{compiled} files compiled",
                )


def _testing(record: Record) -> float:
    return sum(step.seconds for step in record.steps if step.name.startswith("test "))


def _outcomes(home: Home, record: Record) -> set[tuple[str, str, str]]:
    return {(case.phase, case.id, case.outcome) for case in load_results(home.runs / record.id).cases}
