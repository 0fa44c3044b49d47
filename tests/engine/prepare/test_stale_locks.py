import random
import shutil

import pytest
from support.rig import PROJECT

from dsci.catalog import all_jobs
from dsci.engine.core.plan import make_plan
from dsci.engine.prepare.packages.stale_lock import check_lock
from dsci.model.errors import Failure
from dsci.model.options import Options
from dsci.project.requirement_files import input_comments, read_requirements


def test_every_packaged_lock_fits_its_input_on_every_python(tmp_path):
    plans = [
        make_plan(job, Options(stack=stack.name, python=python), tmp_path)
        for job in all_jobs()
        for stack in job.stacks
        for python in stack.pythons
    ]
    assert plans
    for plan in plans:
        check_lock(plan)


def test_only_the_meaning_of_the_input_counts(tmp_path, monkeypatch):
    pins = shutil.copytree(PROJECT / "requirements", tmp_path / "pins")
    monkeypatch.setenv("DSCI_REQUIREMENTS", str(pins))
    plan = make_plan(all_jobs()[0], Options(), tmp_path)
    source, lock = (pins / "stacks" / f"{plan.stack.pins}{suffix}" for suffix in (".in", ".txt"))
    spellings = [
        ["a-b==1.0", "A_B == 1.0", "a.b==1.0.0  # why"],
        ["c[x,y-z]>=1,<3", "c[Y_Z, x] <3, >=1"],
        ["d ; python_version >= '3'", 'd;python_version>="3"'],
    ]
    source.write_text("\n".join(forms[0] for forms in spellings))
    locked = input_comments(read_requirements(source)) + "a-b==1.0\nc==2\nd==1\ne==1\n"
    chance = random.Random(7)

    def save(path, lines):
        ending, encoding = chance.choice(["\n", "\r\n"]), chance.choice(["utf-8", "utf-8-sig"])
        path.write_bytes(ending.join(lines).encode(encoding))

    for _ in range(40):
        lines = [chance.choice(forms) for forms in spellings]
        save(lock, locked.splitlines())
        save(source, chance.sample([*lines, "", "# a comment"], 5))
        check_lock(plan)
        # The locked versions satisfy each of these.
        edits = [[*lines, "e"], lines[1:], ["a-b>=1", *lines[1:]], ["a-b[more]==1.0", *lines[1:]]]
        save(source, chance.choice(edits))
        with pytest.raises(Failure, match="is stale"):
            check_lock(plan)
    lock.write_text(locked, encoding="utf-16")
    with pytest.raises(Failure, match=f"{lock.name} is not UTF-8"):
        check_lock(plan)
