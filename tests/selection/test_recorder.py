"""What one pytest process keeps from test to test: ops, modules and a pool of ranks."""

import json
import subprocess
import sys

from support.repositories import write

from dsci.engine.actions.selection.notes import map_from_notes
from dsci.engine.actions.selection.use_map import MappedTest, Origin, members
from dsci.engine.prepare.sources.tree import Tree
from dsci.host.package_data import PAYLOAD
from dsci.model.record import Identity

FILES = {
    "pytest.ini": "",
    "csrc/adam.cpp": 'extern "C" int step() { return 1; }',
    "deepspeed/__init__.py": """
        import ctypes, functools

        class Builder:
            def sources(self):
                return ["csrc/adam.cpp"]

            def deepspeed_src_path(self, path):
                return path

            @functools.lru_cache
            def load(self):
                return ctypes.CDLL("./adam.so")

        def on_import():
            return Builder()

        def in_rank():
            return 1

        BUILDER = on_import()
    """,
    "deepspeed/late.py": "SIZE = 1\n",
    "test_kept.py": """
        import inspect, multiprocessing
        import deepspeed

        POOLS = []

        def test_nothing():
            pass

        def test_source():
            assert "return 1" in inspect.getsource(deepspeed.in_rank)

        def test_first():
            from deepspeed import late
            assert deepspeed.BUILDER.load().step() == late.SIZE
            POOLS.append(multiprocessing.get_context("spawn").Pool(1))
            assert POOLS[0].apply(deepspeed.in_rank)

        def test_second():
            from deepspeed import late
            assert deepspeed.BUILDER.load().step() == late.SIZE
            assert POOLS[0].apply(deepspeed.in_rank)
    """,
}
NAMES = ["test_nothing", "test_source", "test_first", "test_second"]


def test_what_an_earlier_test_loaded_counts_for_the_later_ones(tmp_path):
    tree, notes = tmp_path / "tree", tmp_path / "notes"
    write(tree, FILES)
    write(tmp_path, {"site/sitecustomize.py": "from dsci_payload.recording import use\nuse.start()\n"})
    notes.mkdir()
    subprocess.run(["g++", "-shared", "-fPIC", "csrc/adam.cpp", "-o", "adam.so"], cwd=tree, check=True)
    settings = {"folder": str(notes), "bytecode": str(tmp_path), "jit": "none", "roots": [[f"{tree}/", ""]]}
    variables = {
        "DSCI_USE": json.dumps(settings),
        "PYTHONPATH": f"{tmp_path / 'site'}:{PAYLOAD}",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "dsci_payload.recording.use_plugin"],
        cwd=tree,
        env=variables,
        check=True,
    )

    tests = [MappedTest("unit", f"test_kept.py::{name}", "test_kept.py", "passed", 0) for name in NAMES]
    origin = Origin(Identity("job", "current"), "", "")
    use = map_from_notes(notes, Tree(tree, "", dict.fromkeys(FILES, "")), origin, tests)

    def users(*what):
        return [NAMES[index] for index in members(use.users(*what))]

    assert use.op_sources == {"adam": ["adam.cpp"]}
    assert users("op", "adam") == users("imported", "deepspeed/late.py") == NAMES[2:]
    assert users("ran", "deepspeed/__init__.py", [19]) == NAMES[2:]
    assert users("ran", "deepspeed/__init__.py", [16]) == NAMES
    assert users("read", "deepspeed/__init__.py") == ["test_source"]
    assert not list(tree.glob("deepspeed/__pycache__/*"))
