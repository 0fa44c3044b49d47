"""What one pytest process keeps from test to test: ops, modules and a pool of ranks."""

import subprocess

from dsci.engine.actions.selection.use_map import members

FILES = {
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
    "tests/test_kept.py": """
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
            POOLS[0].terminate()
    """,
}
NAMES = ["test_nothing", "test_source", "test_first", "test_second"]


def test_what_an_earlier_test_loaded_counts_for_the_later_ones(mapped):
    project = mapped(FILES)
    subprocess.run(
        ["g++", "-shared", "-fPIC", "csrc/adam.cpp", "-o", "adam.so"], cwd=project.root, check=True
    )
    use = project.record().use

    def users(*what):
        return [NAMES[index] for index in members(use.users(*what))]

    assert [test.outcome for test in use.tests] == ["passed"] * 4
    assert use.op_sources == {"adam": ["adam.cpp"]}
    assert users("op", "adam") == users("imported", "deepspeed/late.py") == NAMES[2:]
    assert users("ran", "deepspeed/__init__.py", [19]) == NAMES[2:]
    assert users("start-up ran", "deepspeed/__init__.py", [16]) == NAMES
    assert users("read", "deepspeed/__init__.py") == ["test_source"]
    assert not list(project.root.glob("deepspeed/__pycache__/*"))
