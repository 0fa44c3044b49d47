import re

from support.repositories import edit, write
from support.terminal import at_a_terminal
from support.verdicts import PLAIN


def test_on_github_a_run_names_its_folder_and_a_tests_output_stays_text(rig, checkout, tmp_path):
    write(
        checkout,
        {"tests/unit/test_loud.py": "def test_loud():\n    print('::error::forged')\n    assert 0\n"},
    )
    files = {"GITHUB_OUTPUT": tmp_path / "output", "GITHUB_STEP_SUMMARY": tmp_path / "summary"}
    result = rig.run("mini_tests", "--phase", "plain", GITHUB_ACTIONS="true", **files).red()
    assert (tmp_path / "output").read_text() == f"run_folder={result.folder}\n"
    assert "FAILED" in (tmp_path / "summary").read_text()
    obeyed = re.sub(r"::stop-commands::(\w+)\n.*?::\1::\n", "", result.output, flags=re.DOTALL)
    assert "::error file=tests/unit/test_loud.py,line=3" in obeyed and "\n::error::forged" not in obeyed


def test_a_terminal_gets_a_count_of_the_files_done(rig, checkout):
    edit(checkout / "csrc/beta.cpp", "#include", "// For the terminal.\n#include")
    status, shown = at_a_terminal(rig, rig.command("mini_ops"))
    assert status == 0 and re.search(r"build deepspeed .* \d/5 files", shown)


def test_a_green_run_is_short_and_leaves_no_colour_in_a_pipe_or_a_log(rig, checkout):
    forced = "def pytest_configure(config):\n    config.option.color = 'yes'\n"
    write(checkout, {"tests/unit/conftest.py": forced})
    result = rig.run("mini_tests", quiet=True, DS_STRAY="1").green()
    assert len(result.output.splitlines()) <= 30 and "test session starts" not in result.output
    assert re.search(r"ok +test plain +[\d.]+ s  0 failed, 1 passed", result.output)
    logs = "".join(file.read_text() for file in result.folder.glob("logs/*"))
    assert "test session starts" in logs and "greeting: hello" in logs
    streamed = rig.run(*PLAIN, quiet=True, CI="true").green().output
    assert "test session starts" in streamed and "\x1b" not in result.output + logs + streamed


def test_a_run_ends_whole_when_its_reader_goes_away(rig):
    process = rig.start(*PLAIN, quiet=True)
    process.stdout.readline()
    process.stdout.close()
    assert process.wait() == 0 and (max(rig.home.glob("runs/2*")) / "report.html").is_file()
