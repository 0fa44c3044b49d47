"""podman and Docker, which take the same commands."""

import os
import re
import secrets
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from dsci.engine.core.shell import Command, Shell
from dsci.host.files import digest
from dsci.model.errors import Failure
from dsci.remote.container.access import Access, Mount, users_options
from dsci.remote.container.engine import INSTALL_SCRIPT, Image, apt_proxies
from dsci.remote.place import Launch
from dsci.store.entries import ensure_entry
from dsci.store.home import Home

_PULL_TIMEOUT = 2 * 60 * 60
_PROXIES_FILE = Path("/run/dsci/proxies")


def with_registry(name: str) -> str:
    """A workflow's short names mean Docker Hub, where podman would ask which registry is meant."""
    first, slash, _ = name.partition("/")
    if slash and (first == "localhost" or re.search("[.:]", first)):
        return name
    return f"docker.io/{name}" if slash else f"docker.io/library/{name}"


def registry_digest(name: str, listed: Sequence[str]) -> str:
    """`listed` has the image as REPOSITORY@DIGEST. It may have another digest in each repository."""
    name, _, asked_for = name.partition("@")
    repository = with_registry(re.sub(r":[^/]*$", "", name))
    pairs = (entry.partition("@")[::2] for entry in listed)
    return asked_for or next((known for place, known in pairs if with_registry(place) == repository), "")


@contextmanager
def _proxies_mounted(home: Home, shell: Shell) -> Iterator[list[str]]:
    """In a file, because `commit` would keep variables, and any password in them, in the image."""
    with tempfile.TemporaryDirectory(dir=home.root) as folder:
        exports = (f"export {name}={shlex.quote(value)}\n" for name, value in apt_proxies(shell).items())
        Path(folder, _PROXIES_FILE.name).write_text("".join(exports))
        mount = Mount(Path(folder), _PROXIES_FILE.parent, writable=False)
        yield ["--security-opt=label=disable", mount.option()]


@dataclass(frozen=True)
class OciEngine:
    program: str
    # Then root in the container is the user outside.
    is_rootless: bool

    def obtain(self, home: Home, shell: Shell, name: str) -> Image:
        name = name.removeprefix("docker://")
        if image := self._inspect(shell, name):
            return image
        if shell.offline:
            raise Failure(
                f"{self.program} has no image {name}, and this run is offline.",
                f"Bring it with `{self.program} load`.",
            )
        shell.log.tell(f"Pulling {name}.")
        pull = Command([self.program, "pull", with_registry(name)])
        shell.with_retries(lambda: shell.execute(f"Pulling {name}", pull, timeout=_PULL_TIMEOUT))
        if image := self._inspect(shell, with_registry(name)):
            return replace(image, name=name.partition("@")[0])
        raise Failure(f"{self.program} pulled {name}, and then did not find it.")

    def with_packages(self, home: Home, shell: Shell, image: Image, packages: Sequence[str]) -> Image:
        tag = f"localhost/dsci-with-packages:{digest(image.reference, packages)}"
        if not (extended := self._inspect(shell, tag)):
            name = f"dsci-{secrets.token_hex(6)}"
            run = [self.program, "run", f"--name={name}", "--user=0:0", "--network=host", "--entrypoint=sh"]
            try:
                with _proxies_mounted(home, shell) as options:
                    script = f". {_PROXIES_FILE}; {INSTALL_SCRIPT}"
                    install = Command([*run, *options, image.reference, "-c", script, "sh", *packages])
                    shell.execute(f"Adding {', '.join(packages)} to the image", install, live=False)
                shell.execute("Keeping the image", Command([self.program, "commit", name, tag]), live=False)
            finally:
                self.remove(name)
            extended = self._inspect(shell, tag)
        return replace(image, reference=extended.reference if extended else tag)

    def share_with_nodes(self, home: Home, shell: Shell, image: Image) -> Image:
        def save(folder: Path) -> None:
            command = Command([self.program, "save", "--output", folder / "image.tar", image.reference])
            shell.execute("Saving the image for the compute nodes", command, live=False)

        entry = shell.hold(home.toolchains / f"image-{digest(image.reference)}")
        ensure_entry(entry, save)
        return replace(image, archive=entry / "image.tar")

    def load_on_node(self, image: Image) -> None:
        if subprocess.run(
            [self.program, "image", "inspect", image.reference], capture_output=True
        ).returncode:
            subprocess.run([self.program, "load", "--quiet", "--input", str(image.archive)], check=False)

    def start(
        self, image: Image, access: Access, arguments: Sequence[str], outer: Mapping[str, str], name: str = ""
    ) -> Launch:
        passed = access.variables(outer)
        # The host's network, so that its proxies, mirrors and compiler cache are at the same addresses.
        words = [self.program, "run", "--rm", "--init", "--pull=never", "--network=host"]
        words.append("--user=0:0" if self.is_rootless else f"--user={os.getuid()}:{os.getgid()}")
        # Or root in the container could make files that the user cannot delete.
        words.append("--cap-drop=CHOWN")
        # SELinux would otherwise keep it from the mounts, unless they were relabelled for good.
        words.append("--security-opt=label=disable")
        # podman refuses a size for the host's own /dev/shm.
        if "--ipc=host" not in (*access.docker_options, *users_options()):
            words.append(f"--shm-size={access.shared_memory}")
        if name:
            words += [f"--name={name}", "--interactive"]
        if name and os.isatty(0) and sys.stdout.isatty():
            words.append("--tty")
        if access.gpus:
            words += self._gpu_options(access.gpus)
        words += [f"--device={device}" for device in access.devices]
        words += [mount.option() for mount in access.mounts]
        # By name only: any user of the machine can read a command line.
        words += [f"--env={variable}" for variable in sorted(passed)]
        words += [*self._options_with_groups(access), *users_options(), f"--workdir={access.workdir}"]
        words += [f"--entrypoint={arguments[0]}", image.reference, *arguments[1:]]
        return Launch(words, {**outer, **passed}, Path("/"))

    def remove(self, name: str) -> None:
        # Left to itself, podman's `rm` would wait ten seconds.
        for verb in (["kill"], ["rm", "--force"]):
            subprocess.run([self.program, *verb, name], capture_output=True, check=False)

    def _options_with_groups(self, access: Access) -> list[str]:
        """An engine drops the user's groups, and AMD's and Intel's GPUs belong to `render` or `video`."""
        options = list(access.docker_options)
        if not self.is_rootless:
            # By number: the image may lack the name, or give it another number.
            return [*(f"--group-add={group}" for group in sorted(set(os.getgroups()))), *options]
        if self.program != "podman" or not access.devices:
            return options
        # podman takes no other group beside this.
        return ["--group-add=keep-groups", *(word for word in options if not word.startswith("--group-add"))]

    def _gpu_options(self, gpus: str) -> list[str]:
        if self.program == "docker":
            return [f"--gpus={gpus}"]
        # Before version 5, podman takes --gpus and does nothing.
        named = gpus.strip('"').removeprefix("device=").split(",")
        wanted = map(str, range(int(gpus))) if gpus.isdigit() else named
        return [f"--device=nvidia.com/gpu={gpu}" for gpu in wanted]

    def _inspect(self, shell: Shell, name: str) -> Image | None:
        shown = "image {{.Id}} {{range .RepoDigests}}{{.}} {{end}}"
        answer = shell.ask([self.program, "image", "inspect", f"--format={shown}", "--", name])
        found = re.search(r"^image (?:sha256:)?(\w+)(.*)", answer or "", re.MULTILINE)
        if not found:
            return None
        # An image that no registry has seen is known by its id alone.
        known_as = registry_digest(name, found[2].split()) or f"sha256:{found[1]}"
        return Image(name.partition("@")[0], known_as, found[1])
