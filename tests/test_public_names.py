"""docs/python.md lists what users may import."""

import ast
import importlib
import re

import pytest
from support.rig import PROJECT

ROWS = re.findall(r"^\| `(dsci[\w.]*)` \|([^|]*)\|", (PROJECT / "docs/python.md").read_text(), re.MULTILINE)
LISTED = {(module, name) for module, names in ROWS for name in re.findall(r"`(\w+)`", names)}


@pytest.mark.parametrize(("module", "name"), sorted(LISTED))
def test_a_listed_name_can_be_imported(module, name):
    assert hasattr(importlib.import_module(module), name)


def test_the_packaged_jobs_and_the_examples_import_only_listed_names():
    files = [*PROJECT.glob("sessions/*.py"), PROJECT / "noxfile.py", PROJECT / "tasks.py"]
    sources = [file.read_text() for file in files]
    for page in PROJECT.glob("docs/*.md"):
        sources += re.findall(r"^ *(from dsci\S* import .*)$", page.read_text(), re.MULTILINE)
    imported = {
        (node.module, alias.name)
        for source in sources
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("dsci")
        for alias in node.names
    }
    assert ("dsci.model.job", "Job") in imported and imported <= LISTED
