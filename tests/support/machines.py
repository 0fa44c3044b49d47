"""What `.ci/machines start` provides."""

import os
import subprocess
from pathlib import Path

import psutil

from support.repositories import write
from support.rig import wait_for

STATE = Path("/var/tmp/dsci-machines")
IMAGE_FILE = STATE / "image.sif"
PODMAN_IMAGE = "localhost/dsci-test-image"
SLURM = {"SLURM_CONF": str(STATE / "slurm.conf")}
IN_THE_IMAGE = "os.path.exists('/etc/dsci-test-image')"
WAITING_TEST = """
    import os, pathlib, time
    def test_waits():
        pathlib.Path(os.environ["DSCI_HOME"], "waiting").touch()
        time.sleep(600)
"""


def require_start():
    assert IMAGE_FILE.exists(), "Run `.ci/machines start` first."


def image_for(engine):
    """The image's name, and the variables that choose the engine."""
    require_start()
    path = f"{os.environ['PATH']}{os.pathsep}{STATE / 'apptainer' / 'bin'}"
    if engine == "apptainer":
        return IMAGE_FILE, {"PATH": path}
    if subprocess.run(["podman", "image", "exists", PODMAN_IMAGE]).returncode:
        subprocess.run(["podman", "import", "--quiet", STATE / "image.tar", PODMAN_IMAGE], check=True)
    return PODMAN_IMAGE, {"PATH": path, "DSCI_CONTAINER_ENGINE": engine}


def start_waiting(rig, *options):
    """Gives the run's process once its one test, which never ends, has begun."""
    write(rig.cwd, {"tests/unit/test_waits.py": WAITING_TEST})
    sign = rig.home / "waiting"
    sign.unlink(missing_ok=True)
    process = rig.start("mini_tests", "--phase", "plain", *options)
    wait_for(lambda: sign.exists() or process.poll() is not None, 300)
    assert sign.exists(), rig.finish(process).output
    return process


def slurm(*command):
    done = subprocess.run(command, env={**os.environ, **SLURM}, check=True, capture_output=True, text=True)
    return done.stdout.strip()


def processes_of(home):
    """Those whose command line names this DSCI_HOME, in containers too."""
    found = psutil.process_iter(["cmdline"])
    return [one.info["cmdline"] for one in found if str(home) in " ".join(one.info["cmdline"] or ())]
