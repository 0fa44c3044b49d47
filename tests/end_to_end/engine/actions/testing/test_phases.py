import shlex

import pytest
from support.repositories import write
from support.verdicts import PLAIN, cases, edited_job, outcomes


def test_every_phase_runs_against_the_source_under_test(rig, checkout):
    write(checkout, {"tests/unit/test_bad.py": "def test_bad():\n    assert 1 == 2\n"})
    result = rig.run("mini_tests").red()
    statuses = {name: phase["status"] for name, phase in result.phases.items()}
    assert statuses == {"plain": "failed", "sequential": "passed", "parallel": "failed", "mii": "passed"}
    forked = cases(result, "parallel")["test_bad"]
    assert (forked.get("line"), forked.find("failure").get("message")) == ("2", "assert 1 == 2")
    assert result.phases["plain"]["imported"].endswith("src/deepspeed/deepspeed/__init__.py")
    assert "site-packages" in result.phases["mii"]["imported"]
    assert f"--randomly-seed={result.phases['plain']['seed']}" in result.output
    assert "no extra '1bit'" in result.notes and "test_nvme.py matches nothing" in result.notes
    assert rig.report()["tests"] == {"passed": 4, "failed": 2, "skipped": 0, "flaky": 0}

    steps = [
        line[4:] for line in rig.run("mini_tests", "--dry-run").output.splitlines() if line[:4] == "==> "
    ]
    assert steps == [step["name"] for step in result.record["steps"]]


def test_the_reported_command_repeats_only_the_failed_tests(rig, checkout):
    test = "import pytest\n@pytest.mark.parametrize('x', ['a b', '$(id)'])\ndef test_bad(x):\n    assert x == 'a b'\n"
    write(checkout, {"tests/unit/test_bad.py": test})
    rig.run(*PLAIN).red()
    command = next(
        line for line in rig.dsci("report").stdout.splitlines() if "nox -s" in line and "test_bad" in line
    )
    again = rig.run("mini_tests", *shlex.split(command)[4:]).red()
    assert list(cases(again, "plain")) == ["test_bad[$(id)]"]


@pytest.mark.parametrize(
    ("test", "expected"),
    [
        ("import pytest\ndef test_it():\n    pytest.skip('no model')\n", "1 skipped: no model"),
        ("", "no test was collected"),
    ],
)
def test_a_phase_that_tests_nothing_is_not_green(rig, checkout, test, expected):
    write(checkout, {"tests/unit/test_basics.py": test})
    assert expected in rig.run(*PLAIN).red().output


def test_a_choice_of_no_test_is_not_green_but_one_phase_may_be_empty(rig):
    both = (*PLAIN, "--phase", "sequential", "--")
    assert "No test passed" in rig.run(*both, "-k", "nothing").red().cause["message"]
    assert rig.run(*both, "-vk", "test_plain").green().phases["plain"]["tests"]["passed"] == 1
    assert (
        rig.run(*both, "unit/test_basics.py::test_alone").green().phases["sequential"]["tests"]["passed"] == 1
    )


def test_a_moved_target_is_followed_and_a_vanished_one_is_named(rig, checkout):
    (checkout / "tests/unit/v1").mkdir()
    moved = (checkout / "tests/unit/test_basics.py").rename(checkout / "tests/unit/v1/test_basics.py")
    assert (
        "has moved to tests/unit/v1/test_basics.py"
        in rig.run("mini_tests", "--phase", "sequential").green().notes
    )
    moved.rename(moved.with_name("test_other.py"))
    result = rig.run("mini_tests", "--phase", "sequential", "--phase", "mii").red()
    assert (
        "tests/unit/test_basics.py" in result.cause["message"] and result.phases["mii"]["status"] == "passed"
    )


def test_flaky_known_and_skipped_tests_are_told_apart(rig, checkout, tmp_path):
    tests = f"""
        import os, pathlib, pytest
        def test_flaky():
            first = pathlib.Path({str(tmp_path / "first")!r})
            if not first.exists():
                first.write_text(str(os.getpid()))
            assert first.read_text() != str(os.getpid())
        def test_known():
            raise RuntimeError("Arch unsupported for this")
        def test_big():
            pytest.skip("Skipping test because not enough GPUs are available: 4 required, 1 available")
    """
    write(checkout, {"tests/unit/test_kinds.py": tests, "tests/unit/test_nvme.py": "raise SystemExit"})
    result = rig.run(*PLAIN, "--accept-flaky").green()
    assert result.phases["plain"]["tests"] == {"passed": 2, "failed": 0, "skipped": 2, "flaky": 1}
    assert "1 skipped, 1 excused" in result.output
    assert result.phases["plain"]["skipped_for_devices"] == 1 and "no NVMe device" in result.notes
    # Without that GPU, the same failure is nobody's known one.
    assert rig.run(*PLAIN, "--accelerator", "cpu").red().record["rehearsal"]


def test_a_known_failure_excuses_nothing_else(rig, checkout):
    tests = """
        import os, pytest
        @pytest.fixture(params=["abort", "raise"])
        def bad_clean_up(request):
            yield
            os.abort() if request.param == "abort" else 1 / 0
        def test_then_the_clean_up(bad_clean_up):
            raise RuntimeError("Arch unsupported for this")
        def test_in_an_assertion():
            assert 1 == 2, "Arch unsupported for this"
        def test_quoted():
            raise ValueError("expected 'Arch unsupported'")
        def test_known():
            raise RuntimeError("[FT Error][MoE] Arch unsupported for this")
    """
    write(checkout, {"tests/unit/test_kinds.py": tests})
    found = outcomes(rig.run(*PLAIN).red(), "plain")
    assert [name for name in sorted(found) if found[name] != "failed"] == ["test_known", "test_plain"]
    assert (len(found), found["test_known"]) == (6, "skipped")


def test_many_failures_get_no_second_try(rig, checkout):
    write(checkout, {"tests/unit/test_bad.py": "".join(f"def test_{n}():\n    assert 0\n" for n in range(4))})
    result = rig.run(*PLAIN).red()
    assert "none gets a second try" in result.notes and result.output.count("test session starts") == 1


@pytest.mark.parametrize("phase", ["plain", "parallel"])
@pytest.mark.parametrize("ending", ["os.abort()", "os._exit(0)", "pytest.exit('hung', returncode=0)"])
def test_a_test_that_ends_pytest_fails_and_loses_no_other(rig, checkout, phase, ending):
    others = "".join(f"def test_{n}():\n    assert os\n" for n in range(4))
    write(checkout, {"tests/unit/test_end.py": f"import os, pytest\n{others}def test_end():\n    {ending}\n"})
    result = rig.run("mini_tests", "--phase", phase).red()
    assert (result.phases[phase]["tests"]["passed"], result.phases[phase]["tests"]["failed"]) == (5, 1)
    assert cases(result, phase)["test_end"].find("failure") is not None


def test_files_that_cannot_be_imported_lose_no_other(rig, checkout):
    write(
        checkout,
        {"tests/unit/test_crash.py": "import os\nos.abort()", "tests/unit/test_typo.py": "import nope"},
    )
    result = rig.run(*PLAIN).red()
    assert (result.phases["plain"]["tests"]["passed"], result.phases["plain"]["tests"]["failed"]) == (1, 2)


def test_a_pytest_that_cannot_start_is_explained(rig):
    # In CI even a mistyped command leaves a run, for the report's step.
    assert "unrecognized arguments: --nope" in rig.run(*PLAIN, "--", "--nope", CI="1").red().cause["detail"]


def test_tests_that_import_another_deepspeed_are_not_green(rig, checkout, tmp_path):
    write(
        tmp_path,
        {
            "other/deepspeed/__init__.py": "",
            "other/deepspeed/git_version_info.py": "installed_ops = ['alpha']",
        },
    )
    write(checkout, {"tests/conftest.py": f"import sys\nsys.path.insert(0, {str(tmp_path / 'other')!r})"})
    assert "another DeepSpeed" in rig.run(*PLAIN).red().cause["message"]


def test_the_rest_runs_when_a_flaky_test_had_stopped_pytest(rig, checkout, tmp_path):
    tests = f"""
        import pathlib
        def test_a_flaky():
            first = pathlib.Path({str(tmp_path / "first")!r})
            assert first.exists() or first.touch()
        def test_b_broken():
            assert 0
    """
    write(checkout, {"tests/unit/test_order.py": tests})
    counts = (
        rig.run(*PLAIN, "--accept-flaky", "--", "-x", "--randomly-dont-reorganize")
        .red()
        .phases["plain"]["tests"]
    )
    assert (counts["flaky"], counts["failed"]) == (1, 1)


def test_a_test_that_was_only_set_up_did_not_pass(rig):
    assert "never called" in rig.run(*PLAIN, "--", "--setup-only").red().cause["detail"]


def test_a_named_test_that_no_phase_has_is_refused(rig):
    result = rig.run(*PLAIN, "--", "unit/test_basics.py", "ranks.py")
    assert (result.status, result.folder) == (1, None)
    assert "No phase of this run has tests/ranks.py." in result.output


def test_a_file_whose_tests_all_crash_loses_no_other(rig, checkout):
    crashes = "".join(f"def test_{n}():\n    os.abort()\n" for n in range(12))
    write(checkout, {"tests/unit/test_a.py": f"import os\n{crashes}"})
    counts = rig.run(*PLAIN, "--", "--randomly-dont-reorganize").red().phases["plain"]["tests"]
    assert (counts["passed"], counts["failed"]) == (1, 12)


def test_a_marker_narrows_a_phase_and_randomly_can_be_switched_off(rig):
    result = rig.run(
        "mini_tests", "--phase", "sequential", "--", "-m", "not slow", "-p", "no:randomly"
    ).green()
    assert list(cases(result, "sequential")) == ["test_alone"] and result.phases["sequential"]["seed"] is None


def test_settings_in_a_folder_above_dsci_home_change_nothing(fresh, tmp_path):
    outer = {"pytest.ini": "[pytest]\naddopts = -k nothing\n", "uv.toml": 'required-version = "==0.0.1"\n'}
    write(tmp_path, outer)
    result = fresh.run("mini_tests", "--phase", "mii").green()
    assert list(cases(result, "mii")) == ["test_deepspeed"] and not (tmp_path / ".pytest_cache").exists()


def test_a_dry_run_shows_the_tests_that_were_chosen(rig):
    output = rig.run(*PLAIN, "--dry-run", "--", "unit/test_basics.py", "-k", "x").output
    assert "-k x unit/test_basics.py\n" in output


def test_a_phase_may_be_allowed_to_only_skip_but_not_the_whole_run(rig, checkout, tmp_path):
    job = edited_job(
        rig, tmp_path / "jobs", {'marker="sequential"': 'marker="sequential", may_only_skip=True'}
    )
    tests = "import pytest\ndef test_a(): ...\n@pytest.mark.sequential\ndef test_b(): pytest.skip()\n"
    write(checkout, {"tests/unit/test_basics.py": tests})
    rig.run(*PLAIN, "--phase", "sequential", **job).green()
    assert "No test passed" in rig.run("mini_tests", "--phase", "sequential", **job).red().cause["message"]
