import json

import pytest

RUN, SKIP = "should_run=true\n", "should_run=false\n"


@pytest.fixture
def on_event(gate, tmp_path):
    def on_event(name, base, head, payload=None):
        event = {
            "pull_request": {"pull_request": {"base": {"sha": base}, "head": {"sha": head}}},
            "merge_group": {"merge_group": {"base_sha": base, "head_sha": head}},
        }.get(name, {})
        file = tmp_path / "event.json"
        file.write_text(payload or json.dumps(event))
        variables = {"GITHUB_ACTIONS": "true", "GITHUB_EVENT_NAME": name, "GITHUB_EVENT_PATH": file}
        return gate("check_paths", "precompile_ops", **variables)

    return on_event


@pytest.mark.parametrize(
    ("event", "files", "expected"),
    [
        ("pull_request", ["docs/é \n.md", "blogs/a/b.md", "deepspeed/inference/v2/a.py"], SKIP),
        ("pull_request", ["docs/a.md", "csrc/adam.cpp"], RUN),
        ("pull_request", [], RUN),
        ("merge_group", ["docs/a.md"], SKIP),
        ("merge_group", ["deepspeed/inference/v2/a.py"], RUN),
        ("schedule", ["docs/a.md"], RUN),
    ],
)
def test_verdict(on_event, checkout, event, files, expected):
    outputs, printed = on_event(event, checkout.base, checkout.commit(*files))
    assert outputs == expected
    assert "::warning" not in printed


def test_later_commits_on_the_base_do_not_count(on_event, checkout):
    head = checkout.commit("docs/a.md")
    checkout.git("checkout", "master")
    assert on_event("pull_request", checkout.commit("csrc/adam.cpp"), head)[0] == SKIP


def test_moving_code_into_the_docs_runs(on_event, checkout):
    (checkout.path / "docs").mkdir()
    checkout.git("mv", "deepspeed/engine.py", "docs")
    assert on_event("pull_request", checkout.base, checkout.commit())[0] == RUN


def test_the_gates_clone_needs_no_file_contents(run, checkout, tmp_path):
    checkout.commit("docs/a.md")
    checkout.git("config", "uploadpack.allowFilter", "true")
    run("git", "clone", "--filter=blob:none", "--no-checkout", checkout.path.as_uri(), "clone", cwd=tmp_path)
    checkout.path.rename(tmp_path / "out of reach")
    printed = run(
        "dsci", "run", "check_paths", "precompile_ops", "--base=origin/master", cwd=tmp_path / "clone"
    )
    assert SKIP in printed


@pytest.mark.parametrize(
    ("base", "payload"), [("0" * 40, None), ("100%\n::error::x", None), ("master", "{"), ("master", "{}")]
)
def test_doubt_means_run_with_one_warning(on_event, checkout, base, payload):
    outputs, printed = on_event("pull_request", base, checkout.commit("docs/a.md"), payload)
    assert outputs == RUN
    assert [line[:11] for line in printed.splitlines() if line.startswith("::")] == ["::warning::"]


def test_a_files_name_is_no_runner_command(on_event, checkout):
    _, printed = on_event("pull_request", checkout.base, checkout.commit("a\n::error::x ##[error]y"))
    assert "::error::x" in printed
    assert "\n::" not in printed and "##[" not in printed


def test_in_a_terminal_it_compares_with_the_default_branch(gate, checkout):
    checkout.commit("docs/a.md")
    assert (
        "Skip cpu_torch_latest: nothing changed outside docs/**" in gate("check_paths", "cpu-torch-latest")[1]
    )


def test_an_unknown_job_fails_and_writes_no_verdict(gate):
    outputs, printed = gate("check_paths", "precompile", status=1)
    assert outputs == ""
    assert "precompile_ops" in printed
