"""Whatever the edit, every test whose result it changes must be chosen.

DSCI_TEST_PROJECTS=200 makes that 5,000 edits, and `-s` prints the counts.
"""

import os
import random

import pytest
from support.mapped import MappedProject
from support.random_project import RandomProject

EDITS = 25


def working_project(server, folder, chance, forked):
    while True:
        source = RandomProject(chance)
        project = MappedProject(server, folder / str(chance.random()), source.files(), forked)
        results = project.run()
        if sum(outcome == "passed" for outcome, _ in results.values()) >= 16:
            return source, project.record(), results


@pytest.mark.parametrize("seed", range(int(os.environ.get("DSCI_TEST_PROJECTS", "2"))))
def test_no_changed_result_is_left_out(server, tmp_path, seed):
    source, project, before = working_project(server, tmp_path, random.Random(seed), forked=seed % 4 == 1)
    noticed = left_out = 0
    missed = []
    for number in range(EDITS):
        path, text = source.edited()
        file = project.root / path
        original = file.read_text() if file.exists() else None
        replace(file, text)
        after, unchosen = project.run(), {test.id for test in project.choice().left_out}
        changed = {name for name in before if after.get(name) != before[name]}
        if changed & unchosen:
            (tmp_path / f"edit-{number}").write_text(text or "")
            missed.append((number, path, sorted(changed & unchosen)))
        noticed += bool(changed)
        left_out += len(unchosen)
        replace(file, original)
    print(
        f"\n{EDITS} edits, {noticed} noticed, {left_out} of {EDITS * len(before)} left out, {len(missed)} missed"
    )
    assert not missed, project.root
    assert noticed and left_out > EDITS


def replace(file, text):
    if text is None:
        file.unlink()
    else:
        file.write_text(text)
