import random

from dsci.model.case import Case
from dsci.report.grouping import FailureGroups

CAUSES = [
    "RuntimeError: CUDA out of memory. Tried to allocate {n}.50 {unit} (GPU {m})",
    "ValueError: Config tokens={n} {settings} is not supported by <class 'deepspeed.{word}'>",
    "FileNotFoundError: [Errno 2] No such file: '/tmp/pytest-{n}/{word}/model.pt'",
    "OSError: [Errno 28] cannot write",
    "OSError: [Errno 13] cannot write",
    "RuntimeError: shape [{shape}] is invalid for {dtype}",
    "TypeError: <Engine object at 0x{n:012x}> is not callable",
    "worker 'gw{m}' crashed",
    "ModuleNotFoundError: No module named 'triton'",
    "ModuleNotFoundError: No module named 'mpi4py'",
    "running the test CRASHED with signal 11",
    "running the test CRASHED with signal 9",
]


def test_tests_share_a_group_exactly_when_they_share_a_cause():
    pick = random.Random(7)
    groups, expected = FailureGroups(), {}
    for number in range(1500):
        cause = pick.choice(CAUSES)
        message = cause.format(
            n=pick.randrange(10 ** pick.randint(1, 10)),
            m=pick.randrange(16),
            unit=pick.choice(["MiB", "GiB"]),
            word=pick.choice(["linear", "norm", "moe"]),
            dtype=pick.choice(["torch.float16", "torch.bfloat16"]),
            settings=" ".join(f"key{i}={pick.random()}" for i in range(pick.randint(1, 4))),
            shape=", ".join(str(pick.randint(-1, 4096)) for _ in range(pick.randint(1, 4))),
        )
        groups.add(Case(f"t{number}", outcome="failed", message=message))
        expected.setdefault(cause, []).append(f"t{number}")
    found = [group.tests for group in groups.biggest_first()]
    assert sorted(found) == sorted(expected.values())
    assert found == sorted(found, key=len, reverse=True)


def test_bare_assertions_group_by_where_they_were_raised():
    groups = FailureGroups()
    for test, message, place in [
        ("a", "assert 1 == 2", "x.py:5"),
        ("b", "assert []", "x.py:5"),
        ("c", "assert []", "x.py:9"),
    ]:
        groups.add(
            Case(
                test, outcome="failed", message=message, traceback=f"E   {message}\n\n{place}: AssertionError"
            )
        )
    assert [group.tests for group in groups.biggest_first()] == [["a", "b"], ["c"]]
