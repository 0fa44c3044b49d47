"""`dsci test` in the checkout: its arguments, its output and its files."""

import json
import signal
import subprocess
import threading
from functools import partial
from itertools import takewhile
from xml.etree import ElementTree

from support.repositories import edit
from support.rig import PROGRAMS

IT = "tests/unit/test_it.py"
TWO = """
    import deepspeed
    def test_size():
        print("about to ask")
        assert deepspeed.size()
    def test_other():
        pass
"""


def test_a_green_run_is_one_line_and_repeats_no_note(daily):
    daily.write({IT: TWO})
    assert "Note: Ignored these variables" in daily.test(IT, DS_ODD="1").green().output
    (line,) = daily.test(IT, DS_ODD="1").green().output.splitlines()
    assert line.startswith("PASSED: 2 passed in ")


def test_a_red_run_leads_with_the_failure_in_the_users_own_paths(daily, rig, checkout):
    daily.write({IT: TWO})
    daily.test(IT)
    edit(checkout / "deepspeed/__init__.py", "heavy.extra.SIZE", "1 / 0")
    rig.cwd = checkout / "tests" / "unit"
    red = daily.test("test_it.py").red()
    lines = red.output.splitlines()
    assert lines[:3] == [
        "ZeroDivisionError: division by zero",
        "1 test, first at test_it.py:5:",
        "- test_it.py::test_size",
    ]
    assert "../../deepspeed/__init__.py:5: ZeroDivisionError" in red.output and "| about to ask" in red.output
    assert lines[-1] == "Repeat: dsci test --job mini_tests --failed"
    # No second try.
    assert len(red.record["steps"][-1]["commands"]) == 1
    assert "(fails again)" in daily.test("test_it.py", "--second-try").red().output
    rig.cwd = checkout
    assert f"- {IT}::test_size" in rig.dsci("report").stdout
    edit(checkout / "deepspeed/__init__.py", "1 / 0", "1")
    assert "PASSED: 1 passed" in daily.test("--failed").green().output


def test_what_cannot_be_imported_is_told_once_and_at_its_line(daily):
    daily.write({IT: "import no_such_module\n"})
    red = daily.test(IT, "--phase", "parallel").red()
    assert [phase["tests"]["failed"] for phase in red.phases.values()] == [1, 1]
    assert red.output.count(f"- {IT}") == 1 and "FAILED: 1 failed in" in red.output

    daily.write({IT: "\ndef (\n"})
    red = daily.test(f"{IT}::test_a", "tests/unit/test_basics.py").red()
    assert red.output.startswith(f"SyntaxError: invalid syntax\n1 test, first at {IT}:2:")
    assert red.phases["plain"]["tests"]["passed"] and not red.record["causes"]

    daily.write({"tests/unit/conftest.py": "\nimport no_such_module\n"})
    red = daily.test(IT, "--phase", "parallel").red()
    assert len(red.record["causes"]) == 2
    assert red.output.count("pytest could not start: ModuleNotFoundError: No module named") == 1
    assert "In tests/unit/conftest.py:2" in red.output


def test_with_no_test_named_it_runs_those_of_the_folder(daily, rig, checkout):
    daily.write({"tests/unit/inner/test_it.py": TWO})
    rig.cwd = checkout / "tests/unit/inner"
    assert "PASSED: 2 passed" in daily.test().green().output
    daily.write({"list.txt": "test_it.py::test_other\n"})
    without_plugins = ("-p", "no:xdist", "-p", "no:forked")
    assert "PASSED: 1 passed" in daily.test("@list.txt").green().output
    assert "PASSED: 2 passed" in daily.test(*without_plugins, phase="parallel").green().output


def test_a_mistyped_command_is_no_run(daily, rig):
    daily.write({IT: TWO, ".gitignore": "test_mine.py\n", "tests/unit/test_mine.py": "", "test_top.py": ""})
    last = daily.test(IT).green().folder
    for arguments, said in (
        (
            ["tests/unit/test_itt.py"],
            f"There is no such file or folder: tests/unit/test_itt.py\nDid you mean {IT}?",
        ),
        ([IT, "--bogus"], "pytest: unrecognized arguments: --bogus\n--help lists"),
        (["tests/unit/test_mine.py"], "has tests/unit/test_mine.py.\ngit ignores it"),
        (["test_top.py"], "-m pytest` runs any other file"),
        ([f"{IT}::nope"], f"pytest: not found: {IT}::nope"),
        ([IT, "-k", "a and"], "Wrong expression passed to '-k'"),
        ([IT, "--basetemp=."], "which would delete"),
        (["--failed"], "No test failed in the last run"),
    ):
        refused = daily.test(*arguments)
        assert (refused.status, refused.folder) == (1, last) and said in refused.output
    listed = rig.dsci("report", "--list").stdout.splitlines()
    assert listed[1].startswith(f"{last.name}  passed") and "2 passed" in listed[1]
    daily.write({"tests/conftest.py": "import nothing_like_it\n"})
    assert "nothing_like_it" in daily.test(IT).red().output


def test_files_land_where_the_user_said_or_are_kept_with_the_run(daily, checkout):
    writer = "import pathlib, deepspeed\ndef test():\n    pathlib.Path(__file__).with_name('out.txt').write_text('mine')\n"
    daily.write({IT: writer})
    result = daily.test(
        IT, "--junitxml=reports/mine.xml", "--log-file", "my.log", phase="plain,parallel"
    ).green()
    assert len(ElementTree.parse(checkout / "reports/mine.xml").findall(".//testcase")) == 2
    assert (checkout / "my.log").exists() and not (checkout / "tests/unit/out.txt").exists()
    assert (result.folder / "files/tests/unit/out.txt").read_text() == "mine"
    assert "The tests wrote tests/unit/out.txt" in result.output


def test_coverage_includes_the_ranks_and_has_the_checkouts_paths(daily, checkout):
    test = """
        import deepspeed
        from ranks import Distributed, on_ranks
        def work(rank):
            deepspeed.size()
        class TestIt(Distributed):
            def test(self):
                on_ranks(work)
    """
    daily.write({IT: test, "tests/unit/__init__.py": "", "deepspeed/unused.py": "A = 1\n"})
    reports = ("--cov-report=term-missing", "--cov-report", "json:out.json")
    result = daily.test("--accelerator", "cpu", "--cov", IT, *reports, phase="parallel").green()
    files = json.loads((checkout / "out.json").read_text())["files"]
    assert files["deepspeed/__init__.py"]["executed_lines"] == [1, 2, 3, 4, 5]
    assert files["deepspeed/unused.py"]["missing_lines"] == [1] and "deepspeed/unused.py" in result.output
    assert not list(checkout.glob(".coverage*"))
    low = daily.test(
        "--cov=deepspeed.unused", "--cov-branch", "--cov-fail-under=50", "unit/test_basics.py"
    ).red()
    assert "The coverage is 0%" in low.output


def test_watch_runs_again_after_each_save_with_the_failures_first(daily, rig, checkout):
    daily.write({IT: TWO, ".gitignore": "*.tmp\n"})
    assert "Spends about 60 s" in daily.test("--watch", "--dry-run").output
    command = daily.command("--watch", IT, "-v", "-pno:randomly", "--junitxml=out.xml")
    # A shell starts its background jobs with SIGINT ignored.
    interruptible = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        command,
        cwd=checkout,
        env=rig.environment(),
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=interruptible,
    ) as watcher:
        deadline = threading.Timer(300, watcher.kill)
        deadline.start()

        def next_run():
            return "".join(takewhile(lambda line: not line.startswith("Waiting for a save"), watcher.stdout))

        try:
            assert "PASSED: 2 passed" in next_run()
            daily.write({"ignored.tmp": ""})
            subprocess.run(["sed", "-i", "s/pass/assert 0/", checkout / IT], check=True)
            shown = next_run()
            assert f"{IT} changed." in shown and "FAILED: 1 failed, 1 passed" in shown
            edit(checkout / IT, "assert 0", "pass")
            shown = next_run()
            assert shown.index("test_other") < shown.index("test_size") and "PASSED: 2 passed" in shown
            watcher.send_signal(signal.SIGINT)
            assert watcher.wait() == 130 and "PASSED" not in watcher.stdout.read()
        finally:
            deadline.cancel()
            watcher.kill()


def test_an_editors_interpreter_has_a_stable_path_and_runs_the_checkout_itself(daily, rig, checkout):
    def interpreter():
        done = rig.dsci(
            "python", "--job", "mini_tests", *rig.options, "--phase", "plain", "--accelerator", "cpu"
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.removesuffix("\n")

    test = f"""
        import os, deepspeed.git_version_info
        def test():
            assert deepspeed.__file__ == "{checkout}/deepspeed/__init__.py"
            assert "alpha" in deepspeed.git_version_info.installed_ops and os.environ["LOCAL_SIZE"] == "4"
    """
    daily.write({IT: test, "deepspeed/__init__.py": ""})
    path = interpreter()
    assert "1 passed" in rig.execute([path, "-m", "pytest", IT]).output and interpreter() == path


def test_pip_in_the_jobs_shell_lists_and_refuses_to_install(rig):
    shell = [PROGRAMS / "dsci", "shell", "mini_tests", *rig.options, "--phase", "plain", "--"]
    assert "pytest-forked" in rig.execute([*shell, "pip", "list"]).output
    refused = rig.execute([*shell, "pip", "install", "ipdb"])
    assert refused.status == 1 and "dsci shell mini_tests --with NAME" in refused.output


def test_help_puts_the_daily_commands_first_and_a_typo_gets_a_hint(rig):
    text = rig.dsci("--help").stdout
    assert (
        text.index("  test ")
        < text.index("  doctor ")
        < text.index("Only for workflows")
        < text.index("update-issue")
    )
    assert "Did you mean test?" in rig.dsci("tset").stderr
    assert "dsci report does not take 'last'." in rig.dsci("report", "last").stderr
    assert "--run needs a value." in rig.dsci("report", "--run").stderr
    assert rig.dsci("help", "run").stdout.startswith("Usage: dsci run")
    assert rig.dsci("test", "--job", "mini_tests", "-h").stdout.startswith("usage: dsci test [--job JOB]")


def test_a_failure_that_another_test_causes_is_not_mended_by_running_it_alone(daily, checkout):
    daily.write(
        {
            IT: "import deepspeed\nSEEN = []\ndef test_a():\n    SEEN.append(1)\ndef test_b():\n    assert not SEEN\n"
        }
    )
    daily.test(IT, "-pno:randomly").red()
    assert "nothing has changed since it failed among other tests" in daily.test("--failed").red().output
    edit(checkout / IT, "SEEN.append(1)", "pass")
    daily.test("--failed").green()
