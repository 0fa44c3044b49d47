"""The recorder sees what a process keeps from test to test, and changes no result."""

import subprocess

import pytest
from support.hidden_effects import CODE, victim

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


# Each has a module and the body of a test.
ODD = {
    "getattr is compared": (
        "import builtins\ndef is_get(target):\n    return target is getattr\n",
        "assert code.is_get(code.builtins.getattr)",
    ),
    "getattr is a parameter": ("def f(getattr):\n    return getattr\n", "assert code.f(1) == 1"),
    "a dataclass is an exception": (
        "import dataclasses\n@dataclasses.dataclass\nclass E(Exception):\n    a: int = 1\n",
        "code.E()",
    ),
    "a method wraps a builtin": (
        "import functools\nclass D(dict):\n    @functools.wraps(dict.get)\n    def get(self, k): pass\n",
        "code.D()",
    ),
    "a huge int": ("A = 1 << 20000\n", "code.A"),
    "a chained assignment": ("class N: pass\nroot = root.parent = N()\n", "code.root"),
    "a class cannot be hashed": (
        "class M(type):\n    def __eq__(a, b): return a is b\nclass C(metaclass=M): pass\n",
        "code.C",
    ),
    "syntax": (
        "import enum, asyncio, typing\nclass E(enum.Enum):\n    A = enum.auto()\n    if A:\n        B = 5\n    f = lambda s: 1\n"
        "class T(typing.NamedTuple):\n    'd'\n    a: int = 1\nclass P(typing.Protocol):\n    def f(self): ...\n"
        "async def g():\n    match E.A:\n        case E.A: await asyncio.sleep(0)\n    try: pass\n    except* OSError: pass\n",
        "code.asyncio.run(code.g()); assert len(code.E) == 2",
    ),
    "cloudpickle": (
        "def make():\n    return lambda: 1\n",
        "import cloudpickle; assert cloudpickle.loads(cloudpickle.dumps(code.make()))() == 1",
    ),
}


@pytest.mark.parametrize("name", ODD)
def test_odd_code_passes_while_it_is_recorded_and_has_a_snapshot(mapped, name):
    source, body = ODD[name]
    project = mapped({CODE: source, **victim(body)}).record()
    assert [test.outcome for test in project.use.tests] == ["passed"], project.log
    assert list(project.use.start_ups["key"].snapshot["tests"]) == ["test_b.py::test_victim"]
