"""deepspeed-ci for an image: a virtualenv made in it as on a runner, and kept in DSCI_HOME."""

from pathlib import Path

from dsci.engine.core.plan import Plan
from dsci.engine.core.shell import Arguments, Shell
from dsci.engine.prepare.packages.uv import as_uri, uv, with_any_settings
from dsci.host.files import digest, file_sha256
from dsci.host.package_data import DATA, PACKAGE
from dsci.remote.container.container import JobContainer
from dsci.store.entries import ensure_entry

_LOCK = DATA / "requirements" / "driver.txt"
# Those that DeepSpeed tests, since the job runs on the driver's Python.
_PYTHONS = ">=3.10,<3.13"
_HAS_HEADERS = "import os, sysconfig; os.stat(sysconfig.get_path('include') + '/Python.h')"
_SHOW_PACKAGES = (
    "import sys; open(sys.argv[1], 'w').writelines("
    "f'import site; site.addsitedir({folder!a})\\n' for folder in sys.path if folder.endswith('-packages'))"
)
# Vendor images set up their toolkit in root's profile.
_PROFILE = "[ ! -r /root/.bashrc ] || . /root/.bashrc\n"


def driver_folder(plan: Plan, image_digest: str) -> Path:
    # These two decide which Python it gets.
    kind = (plan.options.host_torch, plan.installs_deepspeed)
    key = digest(image_digest, file_sha256(_LOCK), PACKAGE, plan.home.root, *kind)
    return plan.home.toolchains / f"driver-{key}"


def provide_driver(plan: Plan, shell: Shell, container: JobContainer) -> None:
    shell.hold(plan.home.uv_cache)
    ensure_entry(shell.hold(container.driver), lambda _: _install(plan, shell, container))


def _install(plan: Plan, shell: Shell, container: JobContainer) -> None:
    variables = {
        "UV_CACHE_DIR": shell.variables.get("UV_CACHE_DIR") or str(plan.home.uv_cache),
        "UV_PYTHON_INSTALL_DIR": shell.variables.get("UV_PYTHON_INSTALL_DIR")
        or str(plan.home.root / "python"),
        "UV_OFFLINE": str(int(shell.offline)),
    }

    def execute(what: str, arguments: Arguments, cure: str = "") -> None:
        def attempt(shell: Shell) -> None:
            finished = container.attempt(shell, arguments, variables)
            if not finished.ok:
                raise finished.failure(f"{what} in {container.image.name}", cure)

        with_any_settings(shell, attempt)

    shell.log.say("Installing deepspeed-ci for this image.")
    container.home.mkdir()
    (container.home / ".bashrc").write_text(_PROFILE)
    venv = container.python.parents[1]
    wanted = "python3" if plan.options.host_torch else _PYTHONS
    make = uv("venv", "--clear", "--no-project", "--python", wanted, venv)
    cure = "The image needs Python 3.10 to 3.12 with its headers, unless uv can download one."
    execute("Finding a Python", make, cure)
    needs_headers = plan.installs_deepspeed and not plan.options.host_torch
    if needs_headers and not container.attempt(shell, [container.python, "-c", _HAS_HEADERS]).ok:
        execute("Finding a Python with headers", [*make, "--managed-python"], cure)
    wheelhouse = ["--find-links", as_uri(plan.options.wheelhouse)] if plan.options.wheelhouse else []
    locked: Arguments = ["--compile-bytecode", "--require-hashes", "--requirement", _LOCK, *wheelhouse]
    install = uv("pip", "install", "--python", container.python, *locked)
    shell.with_retries(lambda: execute("Installing deepspeed-ci's dependencies", install))
    site_packages = next(venv.glob("lib/python*/site-packages"))
    # The very code that runs outside, so the two sides cannot disagree.
    (site_packages / PACKAGE.name).symlink_to(PACKAGE)
    if plan.options.host_torch:
        execute("Finding torch", ["python3", "-c", _SHOW_PACKAGES, site_packages / "zz-image-packages.pth"])
