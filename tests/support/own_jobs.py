"""Jobs and pins that a checkout keeps in `.dsci`."""

from support.repositories import write

HEAD = """
from dsci.model.job import *
from dsci.model.workflow import Triggers, Workflow
"""


def job_text(name, fields, pins="mini"):
    workflow = f"Workflow({name.replace('_', '-')!r}, Triggers(manual=True), ('ubuntu-24.04',))"
    return (
        f"{HEAD}JOB = Job({name!r}, 'Ours.', {workflow}, (Stack('current', {pins!r}, '0.20.3'),), {fields})\n"
    )


def add_job(checkout, name, fields, pins="mini"):
    write(checkout, {f".dsci/sessions/{name}.py": job_text(name, fields, pins)})
