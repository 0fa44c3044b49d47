import shutil
import subprocess
import sys
import venv

from support.repositories import write
from support.rig import PROJECT
from support.wheels import make_wheel

from dsci.host.files import file_sha256

BETA = ("mini_ops", "--ops", "beta")


def own_pins(rig, tmp_path):
    pins = shutil.copytree(rig.variables["DSCI_REQUIREMENTS"], tmp_path / "pins")
    rig.variables = {**rig.variables, "DSCI_REQUIREMENTS": pins}
    return pins / "stacks" / "mini.txt"


def test_it_is_reused_until_a_pin_or_somebody_changes_it(fresh, shared, tmp_path):
    lock = own_pins(fresh, tmp_path)
    fresh.run(*BETA).green()
    assert "The virtualenv is up to date" in fresh.run(*BETA).green().output

    wheel = shared / "wheelhouse" / "newcomer-1.0-py3-none-any.whl"
    lock.write_text(f"{lock.read_text()}newcomer==1.0 --hash=sha256:{file_sha256(wheel)}\n")
    assert "newcomer absent -> 1.0" in fresh.run(*BETA).green().notes

    shutil.rmtree(next(fresh.home.glob("workspaces/*/venv/lib/*/site-packages/newcomer-*")))
    assert "something else changed it (newcomer" in fresh.run(*BETA).green().notes


def test_a_file_with_another_hash_is_refused(fresh, tmp_path):
    lock = own_pins(fresh, tmp_path)
    lock.write_text(f"{lock.read_text()}newcomer==1.0 --hash=sha256:{'0' * 64}\n")
    assert "mismatch" in fresh.run(*BETA).red().cause["detail"].lower()


def test_a_new_requirement_is_installed_reported_and_not_left_behind(rig, checkout):
    write(checkout, {"requirements/requirements.txt": "packaging\nnewcomer\n"})
    for _ in range(2):
        result = rig.run(*BETA).green()
        assert (
            "newcomer, which the lock lacks" in result.notes
            and result.record["packages"]["newcomer"] == "1.0"
        )
    write(checkout, {"requirements/requirements.txt": "packaging\n"})
    assert "newcomer" not in rig.run(*BETA).green().record["packages"]


def test_a_requirement_cannot_replace_a_pin(rig, checkout):
    write(checkout, {"requirements/requirements.txt": "packaging<20\n"})
    assert "needs packaging<20, but packaging is held at" in rig.run(*BETA).red().cause["message"]
    write(checkout, {"requirements/requirements.txt": "demanding\n"})
    assert "packaging<20" in rig.run(*BETA).red().cause["detail"]


def test_offline_says_how_to_get_what_is_missing(fresh, tmp_path):
    (tmp_path / "empty").mkdir()
    assert "dsci wheelhouse" in fresh.run(*BETA, "--wheelhouse", tmp_path / "empty").red().cause["cure"]


def test_a_stack_that_cannot_serve_the_checkout_names_the_one_that_can(fresh):
    result = fresh.run("mini_ops", "--stack", "original").red()
    assert result.cause["cure"] == "Use --stack current." and not list(fresh.home.glob("workspaces/*/venv"))


def test_the_hosts_packages_are_seen_even_from_a_virtualenv(fresh, checkout, tmp_path):
    venv.create(tmp_path / "host", symlinks=True)
    site = next((tmp_path / "host").glob("lib/*/site-packages"))
    (site / "driver.pth").write_text("\n".join([str(PROJECT / "src"), *sys.path[1:]]))
    command = [
        tmp_path / "host/bin/python",
        "-m",
        "nox",
        "-f",
        PROJECT / "noxfile.py",
        "-s",
        "mini_ops",
        "--",
    ]

    def run():
        arguments = [*command, *fresh.options, "--torch", "host", "--ops", "beta"]
        return subprocess.run(
            arguments, cwd=checkout, env=fresh.environment(), capture_output=True, text=True
        )

    assert "has no torch" in run().stdout
    # Only a distribution's name matters to the install; the real torch is in tests/real.
    shutil.unpack_archive(make_wheel(tmp_path, "torch", "2.9.0a0+vendor"), site, "zip")
    (site / "torch.py").unlink()
    write(checkout, {"requirements/requirements.txt": "torch>=3\n"})
    assert "needs torch>=3, but torch is held at 2.9.0a0+vendor" in run().stdout


def test_a_newer_broken_pytest_changes_nothing(fresh, shared, tmp_path):
    wheelhouse = shutil.copytree(shared / "wheelhouse", tmp_path / "wheels")
    make_wheel(wheelhouse, "pytest", "8.3.99")
    result = fresh.run("mini_tests", "--phase", "plain", "--wheelhouse", wheelhouse).green()
    assert result.record["packages"]["pytest"] != "8.3.99"


def test_a_cut_wheel_is_built_again(fresh):
    job = ("mini_tests", "--phase", "mii")
    fresh.run(*job).green()
    wheels = [*fresh.home.glob("wheels/*/*.whl"), *fresh.home.glob("workspaces/*/wheels/*/*/*.whl")]
    for wheel in wheels:
        wheel.write_bytes(wheel.read_bytes()[:40])
    assert len(wheels) == 3 and fresh.run(*job).green().phases["mii"]["tests"]["passed"] == 1
