"""The options and habits of nox and invoke themselves."""

from support.rig import PROGRAMS, PROJECT


def nox(rig, *arguments, **variables):
    command = [PROGRAMS / "nox", "-f", PROJECT / "noxfile.py", *arguments]
    return rig.execute(command, **variables)


def test_install_only_tests_nothing_and_says_so(rig):
    result = nox(rig, "--install-only", "-s", "mini_tests", "--", *rig.options).green()
    assert result.record["partial"] and not result.phases and "nothing was verified or tested" in result.notes


def test_a_run_that_only_installed_is_not_a_green_run_to_compare_with(fresh):
    fresh.run("mini_ops", "--install-only", "--ops", "beta").green()
    fresh.run("mini_ops", "--ops", "nonesuch").red()
    assert not fresh.report()["since_green"]


def test_force_python_chooses_the_jobs_python(rig):
    forced = ("--force-python", "3.13", "-s", "mini_ops", "--", "--dry-run")
    assert "mini_ops-current-py3.13" in nox(rig, *forced).output
    assert "and the job 3.10" in nox(rig, *forced, "--python", "3.10").output


def test_a_relative_home_is_where_the_command_was_typed(rig, checkout):
    expected = f"{checkout}/state/workspaces"
    assert expected in nox(rig, "-s", "mini_ops", "--", "--dry-run", DSCI_HOME="state").output
    assert expected in rig.dsci("run", "mini_ops", "--dry-run", DSCI_HOME="state").stdout


def test_invokes_own_dry_flag_changes_nothing(fresh, checkout):
    folder = fresh.run("mini_ops", "--ops", "nonesuch").red().folder
    assert "Would delete" in fresh.dsci("clean", "--max-size", "0", "--dry").stdout and folder.exists()
    assert "no dry run" in fresh.dsci("init", "--dry").stderr and not (checkout / "noxfile.py").exists()


def test_github_is_told_of_the_python_that_failed(rig, tmp_path):
    job = (rig.variables["DSCI_SESSIONS"] / "mini_ops.py").read_text()
    (tmp_path / "jobs").mkdir()
    (tmp_path / "jobs/mini_ops.py").write_text(
        job.replace("    build=", '    python_matrix=("3.10", "3.12"),\n    build=')
    )
    output = tmp_path / "output"
    result = rig.run("mini_ops", "--ops", "nonesuch", DSCI_SESSIONS=tmp_path / "jobs", GITHUB_OUTPUT=output)
    first, second, last = output.read_text().splitlines()
    assert first == last != second and "on 2 of 2 Pythons" in result.output
