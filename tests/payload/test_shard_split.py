import random
import runpy

from dsci.host.package_data import PAYLOAD


def test_eight_shards_of_a_long_tailed_suite_are_even_disjoint_and_complete():
    split = runpy.run_path(str(PAYLOAD / "dsci_payload/split.py"))["split"]
    rng = random.Random(4)
    for _ in range(10):
        durations = [(f"test_{index}", min(600, rng.lognormvariate(0, 2))) for index in range(3000)]
        shares = split(dict(durations), 8)
        assert shares == split(dict(rng.sample(durations, len(durations))), 8)
        assert sorted(name for share in shares for name in share) == sorted(dict(durations))
        loads = [sum(map(dict(durations).get, share)) for share in shares]
        assert max(loads) <= 1.1 * sum(loads) / 8
