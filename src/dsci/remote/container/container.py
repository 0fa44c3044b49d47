"""An image with all that it takes to start commands in it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from dsci.engine.core.shell import NETWORK_TIMEOUT, Arguments, Command, Finished, Shell
from dsci.host.variables import user_name
from dsci.remote.container.access import Access
from dsci.remote.container.engine import Engine, Image
from dsci.remote.handover import WORKSPACE
from dsci.remote.place import Launch


@dataclass(frozen=True)
class JobContainer:
    engine: Engine
    image: Image
    access: Access
    # The entry of DSCI_HOME with the driver's virtualenv for this image, and the container's HOME.
    driver: Path
    name: str = ""

    @property
    def python(self) -> Path:
        return self.driver / "venv" / "bin" / "python"

    @property
    def home(self) -> Path:
        return self.driver / "home"

    def start_python(
        self, arguments: Sequence[str], added: Mapping[str, str], outer: Mapping[str, str]
    ) -> Launch:
        # A virtualenv made in one image may not load in another, or on the host.
        workspace = {WORKSPACE: self.image.digest.rpartition(":")[2][:8]}
        return self._start([self.python, *arguments], {**added, **workspace}, outer)

    def prepare_node(self) -> None:
        self.engine.load_on_node(self.image)

    def without_devices(self) -> "JobContainer":
        return replace(self, access=self.access.without_devices())

    def attempt(self, shell: Shell, arguments: Arguments, added: Mapping[str, str] | None = None) -> Finished:
        start = self.without_devices()._start(arguments, added or {}, shell.variables)
        command = Command(start.arguments, start.cwd, start.variables)
        return shell.attempt(command, timeout=NETWORK_TIMEOUT, live=False)

    def _start(self, arguments: Arguments, added: Mapping[str, str], outer: Mapping[str, str]) -> Launch:
        # The image may have no account for the user, and torch asks for the name.
        variables = {"HOME": str(self.home), "USER": user_name(), **self.access.assigned, **added}
        assignments = [f"{name}={value}" for name, value in variables.items()]
        # `env` would take a program for an assignment if its path had a =.
        words = ["env", *assignments, "sh", "-c", 'exec "$@"', "sh", *map(str, arguments)]
        return self.engine.start(self.image, self.access, words, outer, self.name)
