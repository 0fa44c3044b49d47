"""The helper through which other projects' names are patched, and its table."""

import ast
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.patched_names import missing_names

from dsci.engine.core.log import Log
from dsci.engine.core.payload import patches_checked
from dsci.engine.core.shell import Command, open_shell
from dsci.host.package_data import PACKAGE, PAYLOAD
from dsci.model.errors import Failure
from dsci.payload.dsci_payload import patches

# test_real_deepspeed.py looks for the first three. The sdist lacks DeepSpeed's test harness, `unit`.
NOT_INSTALLED_HERE = ("torch.", "op_builder.", "cpuinfo:", "unit.")
SOURCES = {str(file.relative_to(PACKAGE)): file.read_text() for file in sorted(PACKAGE.rglob("*.py"))}
HELPER = "payload/dsci_payload/patches.py"
# Python documents these for such use.
DOCUMENTED = {
    "sys._current_frames",
    "sys.argv",
    "sys.breakpointhook",
    "sys.path",
    "sys.stdout",
    "sys._getframe",
    "os._exit",
    "files.optionxform",
}
OF_NAMED_TUPLES = {"_replace", "_asdict", "_fields"}


def test_python_pytest_and_setuptools_have_every_name():
    names = [name for name in patches.PATCHES if not name.startswith(NOT_INSTALLED_HERE)]
    assert missing_names(sys.executable, [*names, "unit.common:DistributedTest.is_dist_test"]) == [
        "unit.common:DistributedTest.is_dist_test"
    ]


def test_a_patch_replaces_the_name_and_gives_the_original(monkeypatch):
    monkeypatch.setitem(patches.PATCHES, "json:JSONEncoder.item_separator", (patches.STOP, "separate"))
    monkeypatch.setattr(json.JSONEncoder, "item_separator", ", ")
    one = json.JSONEncoder()
    assert patches.patch("json:JSONEncoder.item_separator", "|", on=one) == ", "
    assert (one.encode([1, 2]), json.JSONEncoder().encode([1, 2])) == ("[1|2]", "[1, 2]")
    assert patches.patch("json:JSONEncoder.item_separator", ";") == ", "
    assert json.JSONEncoder().encode([1, 2]) == "[1;2]"


@pytest.mark.parametrize("name", ["json:gone", "json:Gone.encode", "json.gone:dumps", "gone.inner:dumps"])
def test_a_missing_name_is_never_made_up(monkeypatch, capsys, name):
    monkeypatch.delenv(patches.REPORT_VARIABLE, raising=False)
    monkeypatch.setitem(patches.PATCHES, name, (patches.NOTE, "go fast"))
    assert patches.patch(name, print) is None and not hasattr(json, "gone")
    assert f"cannot go fast: {name.replace(':', '.')} is missing" in capsys.readouterr().err
    monkeypatch.setitem(patches.PATCHES, name, (patches.STOP, "judge"))
    with pytest.raises(patches.MissingName, match="cannot judge"):
        patches.find(name)


def lose(folder, log, module, attribute):
    """Has a process of the job patch a name that is gone, and swallow any error."""
    script = f"""if True:
        import contextlib, {module}
        from dsci_payload.patches import patch
        del {module}.{attribute}
        with contextlib.suppress(Exception):
            patch("{module}:{attribute}", print)
    """
    with open_shell(log) as shell, patches_checked(shell, folder / "report") as checked:
        checked.execute("Patching", Command([sys.executable, "-c", script], PAYLOAD))


def test_the_run_gets_a_note_or_stops_whatever_the_process_does(tmp_path):
    log = Log(tmp_path)
    lose(tmp_path, log, "multiprocessing.spawn", "_main")
    assert log.findings.notes == [
        "deepspeed-ci cannot preload modules for the ranks: multiprocessing.spawn._main is missing or has changed."
    ]
    with pytest.raises(Failure, match=r"inspect\.getsourcelines is missing"):
        lose(tmp_path, log, "inspect", "getsourcelines")


def test_the_helper_imports_none_of_what_it_patches():
    script = "import sys, typing; a = {*sys.modules}; import dsci_payload.patches; print(*{*sys.modules} - a)"
    added = subprocess.check_output([sys.executable, "-c", script], cwd=PAYLOAD, text=True).split()
    assert {*added} <= {"__future__", "importlib", "dsci_payload", "dsci_payload.patches"} | {
        "importlib._bootstrap",
        "importlib._bootstrap_external",
        "warnings",
    }


def test_each_row_is_used_and_each_use_has_a_row():
    code = "\n".join(text for name, text in SOURCES.items() if name != HELPER)
    assert [name for name in patches.PATCHES if f'"{name}"' not in code] == []
    used = re.findall(r'(?<![\w.])(?:patches\.)?(?:patch|find|report_missing)\(\s*"([\w.]+:[\w.]+)"', code)
    assert used and set(used) <= patches.PATCHES.keys()


def is_private(name):
    return name.startswith("_") and not name.startswith("__") and name not in OF_NAMED_TUPLES


def unchecked_patches(source):
    """The expressions in `source` that replace another project's name, or read a private one."""
    nodes = list(ast.walk(ast.parse(source)))
    foreign, functions, own_names, found = set(), set(), set(), set()
    for node in nodes:
        match node:
            case ast.Import() | ast.ImportFrom():
                for alias in node.names:
                    path = f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".")
                    if not path[0].startswith("dsci"):
                        foreign.add(alias.asname or alias.name.partition(".")[0])
                        found |= {".".join(path)} if any(map(is_private, path)) else set()
            case ast.FunctionDef(name=name):
                functions.add(name)
            case ast.Attribute(value=ast.Name("self"), attr=name) | ast.AnnAssign(target=ast.Name(name)):
                own_names.add(name)

    def check(holder, attribute, value=None):
        text = ast.unparse(holder)
        root = re.match(r"\w*", text)[0]
        is_function = isinstance(value, ast.Lambda) or (isinstance(value, ast.Name) and value.id in functions)
        replaces = value is not None and (root in foreign or (is_function and text != "self"))
        if replaces or (is_private(attribute) and attribute not in own_names | functions):
            found.add(f"{text}.{attribute}")

    for node in nodes:
        match node:
            case ast.Assign(targets=targets, value=value):
                for target in targets:
                    if isinstance(target, ast.Attribute):
                        check(target.value, target.attr, value)
            case ast.Attribute():
                check(node.value, node.attr)
            case ast.Call(ast.Name("getattr" | "hasattr"), [holder, ast.Constant(name), *_]):
                check(holder, name)
            case ast.Call(ast.Name("setattr"), [holder, name, value]):
                check(holder, getattr(name, "value", "?") if isinstance(name, ast.Constant) else "?", value)
    return sorted(found - DOCUMENTED)


@pytest.mark.parametrize(
    "source",
    [
        "import os\nos.putenv = None",
        "from multiprocessing import process\nprocess.BaseProcess.start = None",
        "import sys\nsys.modules['torch'].load = None",
        "import os\nsetattr(os, 'putenv', None)",
        "def watched(): pass\nbuilder.filter_ccs = watched",
        "self.compiler.spawn = lambda: None",
        "print(session._runner)",
        "getattr(item, '_request', None)",
        "from _pytest.mark import expression",
    ],
)
def test_a_patch_outside_the_helper_is_noticed(source):
    assert unchecked_patches(source)


@pytest.mark.parametrize("folder", sorted({str(Path(name).parent) for name in SOURCES}))
def test_nothing_is_patched_outside_the_helper(folder):
    files = [name for name in SOURCES if str(Path(name).parent) == folder]
    assert {name: found for name in files if (found := unchecked_patches(SOURCES[name]))} == {}
