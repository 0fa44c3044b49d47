from support.repositories import write
from support.verdicts import PLAIN, cases

# As in MII: the fixture takes all of the GPU's memory, and gives it back by dropping its own reference.
TESTS = """
    import gc
    import weakref

    import pytest

    class Engine:
        alive = weakref.WeakSet()

        def generate(self):
            raise RuntimeError("no kernel")

    @pytest.fixture
    def pipeline():
        assert not Engine.alive, "out of memory"
        pipeline = {"engine": Engine()}
        Engine.alive.add(pipeline["engine"])
        yield pipeline
        del pipeline["engine"]
        gc.collect()

    @pytest.mark.parametrize("turn", range(2))
    def test_generate(pipeline, turn):
        pipeline["engine"].generate()
"""


def test_a_failed_test_does_not_keep_the_next_ones_memory(rig, checkout):
    write(checkout, {"tests/unit/test_memory.py": TESTS})
    result = rig.run(*PLAIN, "--", "unit/test_memory.py").red()
    messages = [case.find("failure").get("message") for case in cases(result, "plain").values()]
    assert messages == ["RuntimeError: no kernel"] * 2
