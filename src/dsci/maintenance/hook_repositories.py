"""The repositories that pre-commit would have to clone before a job's hooks can run."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import yaml

from dsci.engine.core.plan import Plan
from dsci.engine.core.variables import job_variables
from dsci.model.job import RunCommand
from dsci.model.record import Hardware
from dsci.model.source import Checkout


def uncloned_hook_repositories(plan: Plan) -> list[str]:
    programs = {action.arguments[0] for action in plan.actions if isinstance(action, RunCommand)}
    if "pre-commit" not in programs or not isinstance(plan.source, Checkout):
        return []
    store = job_variables(plan, Hardware(), {}).get("PRE_COMMIT_HOME")
    cloned = _cloned(Path(store) / "db.db") if store else set()
    wanted = _wanted(plan.source.path / ".pre-commit-config.yaml")
    return [url for url, revision in wanted if (url, revision) not in cloned]


def _wanted(configuration: Path) -> list[tuple[str, str]]:
    # A run has pre-commit itself say what is wrong with the file.
    with suppress(OSError, yaml.YAMLError, TypeError, KeyError):
        entries = yaml.load(configuration.read_bytes(), yaml.BaseLoader)["repos"]
        # `local` and `meta` have no revision.
        return [(str(entry["repo"]), str(entry["rev"])) for entry in entries if "rev" in entry]
    return []


def _cloned(database: Path) -> set[tuple[str, str]]:
    with suppress(sqlite3.Error), closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as store:
        return set(store.execute("SELECT repo, ref FROM repos"))
    return set()
