import os
import pty
import re
import subprocess
from contextlib import suppress

from support.repositories import write
from support.rig import PROGRAMS, PROJECT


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


def test_a_terminal_gets_a_count_of_the_files_done(rig):
    reader, terminal = pty.openpty()
    command = [PROGRAMS / "nox", "-f", PROJECT / "noxfile.py", "-s", "mini_ops", "--", *rig.options]
    variables = rig.environment(CI=None, TERM="xterm")
    shown = b""
    with subprocess.Popen(command, cwd=rig.cwd, env=variables, stdout=terminal, stderr=terminal) as process:
        os.close(terminal)
        with suppress(OSError):
            while block := os.read(reader, 4096):
                shown += block
    os.close(reader)
    assert process.returncode == 0 and re.search(rb"Compiling .*\d/5", shown)
