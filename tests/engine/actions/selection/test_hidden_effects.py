"""A test that a change breaks must be chosen, although it runs none of the changed lines."""

import pytest
from support.hidden_effects import CODE, MODEL, NARROW, TEST, WIDE, victim
from support.repositories import commit

BYSTANDER = {"tests/test_0.py": "import deepspeed\ndef test_bystander():\n    assert deepspeed\n"}


@pytest.mark.parametrize("name", [*NARROW, *WIDE])
def test_the_victim_is_chosen(mapped, name):
    files, change = {**NARROW, **WIDE}[name]
    project = mapped({**files, **BYSTANDER}, forked="skipif" in name).record()
    assert {test.outcome for test in project.use.tests} == {"passed"}, project.log
    change(project)
    broken = {name for name, (outcome, _) in project.run().items() if outcome == "failed"}
    chosen = {test.id for test in project.choice().chosen}
    assert broken and broken <= chosen
    assert name in WIDE or "test_0.py::test_bystander" not in chosen


def test_a_models_field_chooses_only_its_readers(mapped):
    tests = "".join(f"def test_{name}():\n    code.Config().{name}\n" for name in ("stage", "bucket"))
    project = mapped({CODE: MODEL, TEST: f"from deepspeed import code\n{tests}"}).record()
    project.edit(CODE, "= 5", "= 6\n    pin: bool = False")
    assert project.chosen() == ["bucket"]


def test_a_shared_fixtures_clean_up_belongs_to_the_tests_that_use_it(mapped):
    files = {
        CODE: "def close():\n    pass\n",
        "tests/test_a.py": """
            import pytest
            from deepspeed import code

            @pytest.fixture(scope="session")
            def engine():
                yield
                code.close()

            def test_user(engine):
                pass
        """,
        TEST: "def test_last():\n    pass\n",
    }
    project = mapped(files).record()
    project.edit(CODE, "pass", "raise OSError")
    assert project.chosen() == ["user"]


def test_a_file_changes_other_than_in_content(mapped):
    files = {"deepspeed/a.py": "SIZE = 1\n", "deepspeed/b.py": "SIZE = 2\n", "scripts/run.sh": "#!/bin/sh\n"}
    body = "subprocess.run(['scripts/run.sh']); assert code.SIZE == 1"
    project = mapped({**files, **victim(body, "import subprocess\nfrom deepspeed import code")})
    (project.root / "scripts/run.sh").chmod(0o755)
    (project.root / CODE).symlink_to("a.py")
    commit(project.root)
    assert not project.record().chosen()
    (project.root / "scripts/run.sh").chmod(0o644)
    assert project.chosen() == ["victim"]
    project.undo()
    (project.root / CODE).unlink()
    (project.root / CODE).symlink_to("b.py")
    assert project.chosen() == ["victim"]
    project.undo()
    project.edit("deepspeed/a.py", "1", "3")
    assert project.chosen() == ["victim"]
