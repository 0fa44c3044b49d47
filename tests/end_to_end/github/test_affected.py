import pytest

GATED = {
    "dco",
    "aws_accelerate",
    "aws_torch_latest",
    "modal_accelerate",
    "modal_torch_latest",
    "precompile_ops",
    "cpu_torch_latest",
    "cpu_torch_latest_v1_multirank",
    "python_install",
    "formatting",
}


def started(printed):
    return {line.split()[1] for line in printed.splitlines() if line.startswith("run ")}


@pytest.mark.parametrize(
    ("file", "jobs"),
    [
        ("docs/index.md", {"dco", "formatting"}),
        ("deepspeed/inference/v2/engine.py", {"nv_a6000", "python_install", "dco", "formatting"}),
        (
            "requirements/requirements.txt",
            GATED | {"nv_megatron", "amd_mi200", "ascend_npu", "python_install"},
        ),
        ("accelerator/cuda_accelerator.py", GATED | {"nv_megatron", "nv_a6000", "no_torch"}),
    ],
)
def test_the_jobs_that_a_change_starts(run, checkout, file, jobs):
    checkout.commit(file)
    printed = run("dsci", "affected", cwd=checkout.path / "op_builder")
    assert started(printed) == jobs
    assert printed.count(f"'{file}' changed") == len(jobs - {"dco", "formatting"})


def test_commits_since_the_base_and_uncommitted_edits_count(run, checkout):
    checkout.commit("csrc/adam.cpp")
    checkout.commit("docs/index.md")
    printed = run("dsci", "affected", "--base", "HEAD~1", cwd=checkout.path)
    assert started(printed) == {"dco", "formatting"}
    for file in ("setup.py", "requirements/untracked.txt"):
        (checkout.path / file).parent.mkdir(exist_ok=True)
        (checkout.path / file).write_text("edited")
    printed = run("dsci", "affected", "--base", "HEAD~1", cwd=checkout.path)
    assert "3 files changed" in printed and "edits count too, and are in 2 files" in printed
    assert {"precompile_ops", "amd_mi200"} <= started(printed)


def test_a_base_that_looks_like_an_option_is_just_unknown(run, checkout):
    printed = run("dsci", "affected", "--base=--all", cwd=checkout.path, status=1)
    assert "has no commit '--all'" in printed


def test_outside_a_repository(run, tmp_path):
    printed = run(
        "dsci", "affected", cwd=tmp_path, status=1, GIT_CEILING_DIRECTORIES=tmp_path.parent, LC_ALL="C"
    )
    assert "not a git repository" in printed
