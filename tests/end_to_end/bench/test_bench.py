import re
import shlex


def test_the_benchmark_runs_every_case_and_leaves_the_checkout_alone(rig, checkout):
    options = shlex.join(map(str, (*rig.options, "--ops", "beta")))
    done = rig.dsci("bench", "--job", "mini_ops", f"--options={options}")
    assert done.returncode == 0, done.stdout + done.stderr
    rows = {line[:46].strip(): line for line in done.stdout.splitlines()}
    assert "1 of 1 files compiled" in rows["Nothing cached"] and "Plain workflow with ccache, warm" in rows
    assert "0 of 1 files compiled" in rows["A fresh machine with only the compiler cache"]
    assert "An edit" not in (checkout / "deepspeed/__init__.py").read_text()
    assert not list(rig.home.glob("bench-*"))


def test_the_benchmark_of_a_test_job_runs_the_plain_set_up(rig):
    options = shlex.join(map(str, (*rig.options, "--phase", "plain")))
    done = rig.dsci("bench", "--job", "mini_tests", "--set-up", f"--options={options}")
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"Set-up, with nothing changed +[\d.]+ s +[\d.]+ s", done.stdout)


def test_a_plain_command_that_fails_shows_its_output_without_secrets(rig, tmp_path):
    settings = tmp_path / "pip.conf"
    settings.write_text(f"[wheel]\nrequirement = {tmp_path}/absent-hunter2hunter2.txt\n")
    options = shlex.join(map(str, (*rig.options, "--phase", "plain")))
    variables = {"PIP_CONFIG_FILE": str(settings), "INDEX_TOKEN": "hunter2hunter2"}
    done = rig.dsci("bench", "--job", "mini_tests", "--set-up", f"--options={options}", **variables)
    assert done.returncode == 1
    assert "absent-***.txt" in done.stderr and done.stderr.endswith("pip wheel exited with status 1.\n")


def test_the_benchmark_of_an_edit_times_both_sides(rig, checkout):
    (checkout / "tests/unit/test_it.py").write_text(
        "import deepspeed\ndef test():\n    assert not deepspeed.GREETING\n"
    )
    options = shlex.join(map(str, (*rig.options, "--phase", "plain", "--", "unit/test_it.py")))
    done = rig.dsci("bench", "--job", "mini_tests", "--edit", f"--options={options}")
    rig.dsci("stop")
    assert "1 failed, 0 passed" in done.stdout, done.stdout + done.stderr
    assert re.search(r"After a Python edit +[\d.]+ s +[\d.]+ s", done.stdout)
