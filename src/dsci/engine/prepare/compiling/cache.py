"""How a compilation goes through ccache."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass

from dsci.engine.prepare.compiling.shadows import HeaderSearch
from dsci.engine.prepare.compiling.unit import Unit

# Adds DSCI_UNHASHED_FLAGS to the compiler's arguments after ccache has computed its key.
PREFIX_SCRIPT = "dsci-unhashed"


@dataclass(frozen=True)
class Compilers:
    cxx: str
    nvcc: str
    # Empty if there is none.
    ccache: str
    cache: str
    home: str
    programs: str
    # The host compilers' versions and contents, and the assembler's version.
    identity: str
    nvcc_version: str
    # What `-march=native` means here.
    cpu: str
    system_includes: Sequence[str]
    extra_includes: Sequence[str]
    debug_info: bool
    is_gcc: bool = True

    def flags(self, unit: Unit) -> list[str]:
        return [*unit.flags, *(f"-I{os.path.relpath(folder, unit.folder)}" for folder in self.extra_includes)]

    def command(self, unit: Unit) -> list[str]:
        # -MD rather than -MMD: system headers belong in the key too.
        files = ["-MD", "-MF", f"{unit.output}.d", "-c", unit.source, "-o", unit.output]
        front = self.ccache or os.path.join(self.programs, PREFIX_SCRIPT)
        return [front, self.nvcc if unit.cuda else self.cxx, *self.flags(unit), *files]

    def variables(
        self, unit: Unit, unhashed: Sequence[str] = (), *, lookup_only: bool = False
    ) -> dict[str, str]:
        """`unhashed` flags may make the compiler faster, but must not change the object."""
        search = HeaderSearch(unit, self.system_includes)
        key = (
            self.identity,
            self.nvcc_version if unit.cuda else "",
            self.cpu if any("=native" in flag for flag in unit.flags) else "",
            search.namesakes(),
            search.probed(),
        )
        return {
            "CCACHE_DIR": self.cache,
            "CCACHE_CONFIGPATH": os.path.join(self.cache, "ccache.conf"),
            "CCACHE_TEMPDIR": os.path.join(self.cache, "tmp"),
            "CCACHE_BASEDIR": self.home,
            "CCACHE_MAXSIZE": os.environ.get("DSCI_CCACHE_SIZE", "").strip() or "5G",
            "CCACHE_COMPILERCHECK": f"string:{hashlib.sha256(repr(key).encode()).hexdigest()}",
            # `nvcc -E` shows one architecture only, so a key made from it would miss an edit under
            # `#if __CUDA_ARCH__`. In this mode the key is made from the files themselves.
            "CCACHE_DEPEND": "1",
            # torch's headers are links into uv's cache, so any virtualenv that is made changes their ctime.
            # ccache would take that for an edit during the compilation, and compile again without storing.
            "CCACHE_SLOPPINESS": "locale,include_file_ctime",
            "CCACHE_PREFIX": "false" if lookup_only else PREFIX_SCRIPT,
            "DSCI_UNHASHED_FLAGS": " ".join(unhashed),
            # Errors are found in the output by their English words.
            "LC_ALL": "C",
        }
