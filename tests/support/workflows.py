"""Reading the generated workflows as GitHub would."""

from types import SimpleNamespace

import yaml

from dsci.catalog import all_jobs
from support.rig import PROJECT

JOBS = {job.name: job for job in all_jobs() if not job.workflow.kept_because}


def load(file):
    # To YAML 1.1, the key `on` is a boolean.
    return {"on" if key is True else key: value for key, value in yaml.safe_load(file.read_text()).items()}


def workflow(name):
    return load(PROJECT / JOBS[name].workflow.file)


def nox_step(job):
    return next(step for step in job["steps"] if step.get("id") == "nox")


def holds(condition, cancelled=False, event="schedule", **needs):
    """Evaluate a job's `if`. Each of `needs` is a result and outputs."""
    python = condition.strip("${} ").replace("&&", " and ").replace("||", " or ").replace("!c", "not c")
    needed = {
        name: SimpleNamespace(result=result, outputs=SimpleNamespace(**outputs))
        for name, (result, outputs) in needs.items()
    }
    contexts = {"github": SimpleNamespace(event_name=event), "needs": SimpleNamespace(**needed)}
    return eval(python, {"cancelled": lambda: cancelled, **contexts})
