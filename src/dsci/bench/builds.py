"""The build cases: the plain workflow and the product, on one source, machine and set of pins."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from dsci.bench.measure import Row, append_line, new_home, time_dsci, time_job
from dsci.bench.plain import plainly_prepared, time_plain_build
from dsci.engine.prepare.compiling.compile import pool_size
from dsci.model.job import DEEPSPEED, Job
from dsci.model.record import Record
from dsci.store.home import Home


def build_rows(
    job: Job, options: Sequence[str], folder: Path, with_ccache: bool, plain_seconds: float = 0.0
) -> Iterator[Row]:
    """Time the plain build and the product. `plain_seconds` from an earlier run spares the first."""
    with plainly_prepared(job, options, folder) as prepared:
        source = Path(shutil.copytree(prepared.trees[DEEPSPEED].root, folder / "source", symlinks=True))
        shutil.rmtree(source / ".git", ignore_errors=True)
        plain = plain_seconds or time_plain_build(prepared, folder, ccache=False)
        yield Row("Plain workflow", plain, remark="as given" if plain_seconds else "")
        for state in ("cold", "warm") if with_ccache else ():
            yield Row(
                f"Plain workflow with ccache, {state}", time_plain_build(prepared, folder, ccache=True), plain
            )
    yield from _product_rows(job, [*options, "--source"], source, plain)


def _product_rows(job: Job, options: list[str], source: Path, plain: float) -> Iterator[Row]:
    home = new_home(source.with_name("home"))

    def case(name: str, tree: Path, on: Home = home) -> tuple[Row, Record]:
        seconds, record = time_job(on, job.name, [*options, tree])
        compiled = sum(item.outcome == "compiled" for item in record.compilations)
        return Row(name, seconds, plain, f"{compiled} of {len(record.compilations)} files compiled"), record

    row, cold = case("Nothing cached", source)
    # The plain build was given its virtualenv and its toolchain.
    given = sum(step.seconds for step in cold.steps if step.name in ("environment", "toolchain"))
    floor = sum(item.cpu_seconds for item in cold.compilations) / pool_size()
    ends = sorted(item.started + item.seconds for item in cold.compilations)[-pool_size() :] or [0.0]
    remark = (
        f"{row.remark}; the floor is {floor:.0f} s; a core was idle for the last {ends[-1] - ends[0]:.0f} s"
    )
    yield Row(row.case, row.seconds - given, plain, remark)

    append_line(source / "deepspeed" / "__init__.py", "# An edit.")
    yield case("After a Python-only change", source)[0]
    yield case(
        "In a second checkout", Path(shutil.copytree(source, source.with_name("second"), symlinks=True))
    )[0]
    other = new_home(source.with_name("other-home"))
    shutil.copytree(home.ccache, other.ccache)
    yield case("A fresh machine with only the compiler cache", source, other)[0]
    if kernels := sorted(
        (item for item in cold.compilations if item.source.endswith(".cu")), key=lambda item: item.cpu_seconds
    ):
        ordinary = kernels[len(kernels) // 2].source
        append_line(source / ordinary, "int dsci_benchmark_edit();")
        yield case(f"After an edit to {Path(ordinary).name}", source)[0]
    yield Row("--dry-run", time_dsci(home, "run", job.name, *options, source, "--dry-run"))
    yield Row("report", time_dsci(home, "report"))
