import subprocess
import sys
import venv
import zipfile

from support.rig import PROJECT
from uv import find_uv_bin


def test_the_wheel_runs_a_job_in_any_folder(rig, checkout, tmp_path):
    subprocess.run([find_uv_bin(), "build", "-q", "--wheel", "-o", tmp_path, PROJECT], check=True)
    wheel = next(tmp_path.glob("*.whl"))
    with zipfile.ZipFile(wheel) as archive:
        assert {name.split("/")[0].split("-")[0] for name in archive.namelist()} == {"dsci", "deepspeed_ci"}
    venv.create(tmp_path / "user", symlinks=True)
    install = [find_uv_bin(), "pip", "install", "-q", "--no-deps", "-p", tmp_path / "user", wheel]
    subprocess.run(install, check=True)
    borrowed = [path for path in sys.path if path.endswith("site-packages")]
    (next((tmp_path / "user").glob("lib/*/site-packages")) / "rest.pth").write_text("\n".join(borrowed))
    (tmp_path / "user/bin/uv").symlink_to(find_uv_bin())

    def dsci(*arguments, **variables):
        command = [tmp_path / "user/bin/dsci", *arguments]
        return subprocess.run(
            command, cwd=checkout, env=rig.environment(**variables), capture_output=True, text=True
        )

    shipped = dsci("run", "precompile_ops", "--dry-run", DSCI_SESSIONS=None, DSCI_REQUIREMENTS=None).stdout
    assert "torch==2.10.0" in shipped and f"{tmp_path}/user/lib" in shipped
    done = dsci("run", "mini_ops", *rig.options, "--ops", "beta", "--verbose")
    assert done.returncode == 0 and "beta: 105" in done.stdout and "dsci run mini_ops" in done.stdout
    assert not (checkout / ".nox").exists()
    refused = subprocess.run(
        [tmp_path / "user/bin/dsci", "lock", "--job", "no_torch"],
        cwd=tmp_path,
        env=rig.environment(DSCI_SESSIONS=None, DSCI_REQUIREMENTS=None),
        capture_output=True,
        text=True,
    )
    assert refused.returncode == 1 and "installed package cannot be changed" in refused.stderr
