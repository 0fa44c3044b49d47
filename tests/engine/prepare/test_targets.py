import random
from pathlib import PurePath

from support.repositories import write

from dsci.engine.prepare.sources.targets import find_targets, locate
from dsci.model.job import Phase


def with_folders(files):
    return sorted({path for file in map(PurePath, files) for path in (file, *file.parents)})


def test_a_path_under_new_parents_is_found_among_any_others():
    rng = random.Random(3)
    for _ in range(200):
        parts = [*rng.sample("abcd", rng.randint(0, 2)), "test_it.py"]
        moved = list(parts)
        moved.insert(rng.randrange(len(parts)), "v1")
        others = [f"{rng.choice('abcd')}/test_{number}.py" for number in range(5)]
        assert locate("/".join(parts), with_folders([*others, "/".join(moved)])) == PurePath(*moved)


def test_an_ambiguous_move_is_not_guessed():
    assert locate("aio/test_gds.py", with_folders(["v1/nvme/test_gds.py"])) == PurePath("v1/nvme/test_gds.py")
    assert locate("aio/test_gds.py", with_folders(["a/test_gds.py", "b/test_gds.py"])) is None


def test_a_vanished_folder_is_not_mistaken_for_another_target(tmp_path):
    write(tmp_path, {"tests/runtime/utils/test_a.py": ""})
    selection = find_targets(Phase("unit", ("utils", "runtime/utils")), tmp_path, [])
    assert (selection.targets, selection.missing) == (["runtime/utils"], ["tests/utils"])


def test_named_tests_narrow_the_phase_from_any_folder(tmp_path):
    write(
        tmp_path, {"tests/unit/a/test_a.py": "", "tests/unit/b/test_b.py": "", "tests/unit/c/test_c.py": ""}
    )
    phase = Phase("unit", ("a", "b"), folder="tests/unit")
    for prefix in ("", "unit/", "tests/unit/"):
        selection = find_targets(
            phase, tmp_path, ["-k", "b", f"{prefix}a/test_a.py::test[x/y]", f"{prefix}c"]
        )
        assert (selection.targets, selection.arguments) == (["a/test_a.py::test[x/y]"], ["-k", "b"])


def test_a_folder_that_upstream_has_renamed_is_followed(tmp_path):
    write(tmp_path, {"tests/unit/v1/autotp/test_a.py": ""})
    found = find_targets(Phase("unit", ("model_parallelism",), folder="tests/unit"), tmp_path, [])
    assert (found.targets, found.missing) == (["v1/autotp"], []) and "has moved" in found.notes[0]
