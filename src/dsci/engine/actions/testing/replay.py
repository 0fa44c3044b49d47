"""The order in which a phase's tests ran, kept so that `--replay` can repeat a failure that depends on it."""

from collections.abc import Collection
from pathlib import Path

from dsci.engine.actions.testing.chosen import Order
from dsci.engine.actions.testing.events import PytestRun
from dsci.host.json_files import UnreadableJson, read_json, write_json
from dsci.model.errors import Failure
from dsci.store.runs import order_file


def order_up_to_last_failure(run: PytestRun, failed: Collection[str]) -> Order:
    tests = [
        activity for activity in run.activities if not (activity.is_file or activity.id in run.unreached)
    ]
    while tests and tests[-1].id not in failed:
        tests.pop()
    by_worker: dict[int, list[str]] = {}
    for test in tests:
        by_worker.setdefault(test.worker, []).append(test.id)
    return list(by_worker.values())


def write_orders(run_folder: Path, phase: str, orders: list[Order]) -> None:
    write_json(order_file(run_folder, phase), orders)


def read_orders(run_folder: Path, phase: str) -> list[Order]:
    try:
        return read_json(order_file(run_folder, phase), list[Order])
    except UnreadableJson as error:
        raise Failure(
            f"{run_folder} has no failed tests of the phase {phase} to replay: {error.reason}",
            "Give --replay the folder of a red run, and --phase a phase that failed in it.",
        ) from error
