import random

import yaml

from dsci.catalog import all_jobs
from dsci.github.comparison import differences
from dsci.github.render import render_files


def test_a_fact_that_a_workflow_drops_is_named_and_its_layout_does_not_count():
    chance = random.Random(3)
    for name, text in render_files(all_jobs()).items():
        if "/workflows/" in name:
            data = yaml.load(text, yaml.BaseLoader)
            assert differences(yaml.dump(data, default_flow_style=chance.random() < 0.5), text) == []
            event, job = (chance.choice(list(data[key])) for key in ("on", "jobs"))
            del data["on"][event]
            check = data["jobs"].pop(job).get("name", job).partition("$")[0]
            lines = "\n".join(differences(text, yaml.dump(data)))
            assert (
                f"loses trigger: {event}" in lines
                and f"loses check: {check}" in lines
                and "adds" not in lines
            )


def test_a_new_right_to_write_is_named_and_a_new_default_is_no_loss():
    form = "on: {workflow_dispatch: {inputs: {torch: {default: %s}}}}\n"
    old = form % "2.10" + "permissions: {issues: write}\njobs: {a: {name: a / b, runs-on: {labels: big}}}"
    new = form % "2.14" + "jobs: {a: {uses: b.yml, permissions: {contents: write}}}"
    assert differences(old, new) == [
        "loses runner: big",
        "adds check: a",
        "adds permission: contents: write",
        "changes default: torch 2.10 -> 2.14",
    ]
