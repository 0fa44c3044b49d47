"""What `dsci init` and `dsci workflows` say of a checkout that is not as they left it."""

from dataclasses import replace

import pytest
from support.repositories import write

from dsci.catalog import find_job
from dsci.github.adopt import WantedWorkflows, adopt, plan_adoption
from dsci.github.generated import update_workflows

PACKAGE = "https://example.invalid/team/deepspeed-ci@v1"
JOB = find_job("formatting")
SET_UP = ".github/actions/dsci-setup/action.yml"


@pytest.fixture
def root(tmp_path):
    write(tmp_path, dict.fromkeys(("setup.py", "version.txt", "op_builder/a.py", "deepspeed/a.py"), ""))
    return tmp_path


def said_by_init(root, *asked_for, package=PACKAGE):
    return "\n".join(plan_adoption([JOB], root, package, WantedWorkflows(asked_for)).describe())


def test_files_that_windows_saved_are_in_place(root):
    for name in adopt([JOB], root, PACKAGE, force=False):
        (root / name).write_text((root / name).read_text(), "utf-8-sig", newline="\r\n")
    assert adopt([JOB], root, PACKAGE, force=False) == []
    assert list(update_workflows(root, [JOB], check=True, prune=False)) == ["The workflows match the jobs."]


def test_a_renamed_workflow_is_recognised_and_its_twin_is_warned_of(root):
    write(root, {".github/workflows/style.yml": f"on: push\njobs: {{a: {{name: {JOB.workflow.check}}}}}"})
    assert "only replaces a file that is named formatting.yml" in said_by_init(root)
    assert "Warning" not in said_by_init(root)
    assert "formatting.yml and .github/workflows/style.yml each report the check" in said_by_init(root, JOB)


def test_a_copied_job_that_keeps_the_checks_name_is_warned_of(root):
    adopt([JOB], root, PACKAGE, force=False)
    copy = replace(JOB, name="copy", workflow=replace(JOB.workflow, name="copy"))
    assert "a green one may hide a red one" in "".join(update_workflows(root, [JOB, copy], False, False))


def test_new_shared_steps_come_with_a_reminder_to_name_their_package(root):
    adopt([JOB], root, PACKAGE, force=False)
    assert said_by_init(root, JOB, package="") == ""
    (root / SET_UP).write_text((root / SET_UP).read_text().replace("fetch-depth", "older"))
    assert "need this version" in said_by_init(root, JOB, package="")
    assert "need this version" in "".join(update_workflows(root, [JOB], False, False))


def test_an_upgrade_names_a_new_right_to_write(root):
    adopt([JOB], root, PACKAGE, force=False)
    file = root / JOB.workflow.file
    file.write_text(file.read_text().replace("issues: write", "issues: read"))
    assert "adds permission: issues: write" in "".join(update_workflows(root, [JOB], False, False))
