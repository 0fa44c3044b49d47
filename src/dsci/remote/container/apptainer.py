"""Apptainer. Its images are files, which every node of a cluster sees."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from dsci.engine.core.shell import Command, Shell
from dsci.host.files import digest, file_sha256
from dsci.model.errors import Failure
from dsci.remote.container.access import Access, users_options
from dsci.remote.container.engine import INSTALL_SCRIPT, Image, apt_proxies
from dsci.remote.place import Launch
from dsci.store.entries import ensure_entry
from dsci.store.home import Home

_BUILD_TIMEOUT = 2 * 60 * 60
_IMAGE = "image.sif"
_DIGEST = "digest"


def is_image_file(name: str) -> bool:
    return name.endswith(".sif") and "://" not in name


@dataclass(frozen=True)
class Apptainer:
    program: str = "apptainer"

    def obtain(self, home: Home, shell: Shell, name: str) -> Image:
        return self._file(home, shell, Path(name)) if is_image_file(name) else self._pulled(home, shell, name)

    def with_packages(self, home: Home, shell: Shell, image: Image, packages: Sequence[str]) -> Image:
        def build(folder: Path) -> None:
            # A definition has no way to quote a path.
            (folder / "base.sif").symlink_to(image.reference)
            script = shlex.join(["sh", "-c", INSTALL_SCRIPT, "sh", *packages])
            (folder / "image.def").write_text(f"Bootstrap: localimage\nFrom: base.sif\n\n%post\n{script}\n")
            self._build(shell, f"Adding {', '.join(packages)} to the image", folder, "image.def")

        entry = shell.hold(home.toolchains / f"image-{digest(image.digest, packages)}")
        ensure_entry(entry, build)
        return replace(image, reference=str(entry / _IMAGE))

    def share_with_nodes(self, home: Home, shell: Shell, image: Image) -> Image:
        return image

    def load_on_node(self, image: Image) -> None:
        pass

    def start(
        self, image: Image, access: Access, arguments: Sequence[str], outer: Mapping[str, str], name: str = ""
    ) -> Launch:
        """The container has the host's network, devices and /dev/shm, so no option asks for them."""
        words = [
            self.program,
            "--silent",
            "exec",
            "--cleanenv",
            "--no-eval",
            "--no-home",
            "--no-privs",
            "--pid",
        ]
        if access.gpus:
            words.append("--nv")
        words += [mount.option() for mount in access.mounts]
        words += [*users_options(), f"--pwd={access.workdir}", image.reference, *arguments]
        passed = {f"APPTAINERENV_{variable}": value for variable, value in access.variables(outer).items()}
        return Launch(words, {**outer, **passed}, Path("/"))

    def remove(self, name: str) -> None:
        """Its containers end with the program that started them."""

    def _file(self, home: Home, shell: Shell, file: Path) -> Image:
        if not file.is_file():
            raise Failure(f"There is no image {file}.")
        facts = file.stat()
        # Reading ten gigabytes takes too long for every run.
        key = digest(file, facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns)
        entry = shell.hold(home.toolchains / f"image-{key}")
        ensure_entry(entry, lambda folder: _note_digest(folder, file))
        return Image(str(file), (entry / _DIGEST).read_text(), str(file))

    def _pulled(self, home: Home, shell: Shell, name: str) -> Image:
        def pull(folder: Path) -> None:
            if shell.offline:
                raise Failure(
                    f"The image {name} is not in the cache, and this run is offline.",
                    "Make a .sif file with `apptainer pull`, and name that.",
                )
            shell.log.tell(f"Pulling {name}.")
            has_scheme = "://" in name or name.startswith(
                ("docker-archive:", "oci-archive:", "docker-daemon:")
            )
            address = name if has_scheme else f"docker://{name}"
            shell.with_retries(lambda: self._build(shell, f"Pulling {name}", folder, address))
            _note_digest(folder, folder / _IMAGE)

        entry = shell.hold(home.toolchains / f"image-{digest(name)}")
        ensure_entry(entry, pull)
        return Image(name.partition("@")[0], (entry / _DIGEST).read_text(), str(entry / _IMAGE))

    def _build(self, shell: Shell, what: str, folder: Path, source: str) -> None:
        command = Command([self.program, "build", "--force", _IMAGE, source], folder, apt_proxies(shell))
        shell.execute(what, command, timeout=_BUILD_TIMEOUT, live=False)


def _note_digest(folder: Path, file: Path) -> None:
    (folder / _DIGEST).write_text(f"sha256:{file_sha256(file)}")
