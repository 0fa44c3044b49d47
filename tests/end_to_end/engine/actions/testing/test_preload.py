"""The tests' forkserver, with a torch that stands in for one on a GPU."""

import pytest
from support.repositories import write

TORCH = """
    import os, types
    IMPORTED_IN = os.getpid()
    default_generator = types.SimpleNamespace(seed=lambda: None)
    cuda = types.SimpleNamespace(is_initialized=lambda: {starts_cuda})
"""
TEST = """
    import multiprocessing, os, deepspeed, torch
    def inherited():
        return torch.IMPORTED_IN != os.getpid()
    def test_it():
        with multiprocessing.get_context("forkserver").Pool(1) as pool:
            assert pool.apply(inherited) == {preloaded}
"""


@pytest.mark.parametrize(
    ("options", "starts_cuda", "preloaded"),
    [([], False, True), ([], True, False), (["--no-preload"], False, False)],
)
def test_ranks_inherit_the_imports_unless_those_start_cuda_or_the_user_says_no(
    rig, checkout, options, starts_cuda, preloaded
):
    torch, test = TORCH.format(starts_cuda=starts_cuda), TEST.format(preloaded=preloaded)
    write(checkout, {"torch/__init__.py": torch, "tests/unit/test_ranks.py": test})
    result = rig.run("mini_tests", "--phase", "plain", *options).green()
    assert result.phases["plain"]["tests"]["passed"] == 2
    assert ("preloaded nothing" in result.notes) == starts_cuda


def test_a_python_that_lacks_a_patched_name_preloads_nothing_and_the_run_says_so(rig, checkout):
    # Only pytest's own process loses the name. The ranks need it to start.
    test = (
        TEST.format(preloaded=False)
        + "    import multiprocessing.spawn\n    del multiprocessing.spawn._main\n"
    )
    write(checkout, {"torch/__init__.py": TORCH.format(starts_cuda=False), "tests/unit/test_ranks.py": test})
    notes = rig.run("mini_tests", "--phase", "plain").green().record["notes"]
    (note,) = [note for note in notes if "is missing" in note]
    assert "cannot preload modules for the ranks: multiprocessing.spawn._main" in note
