"""Reading options, ops, architectures, pins and git refs as people type them."""

import re
import shlex
from collections.abc import Mapping
from difflib import get_close_matches

from packaging.utils import canonicalize_name

from dsci.model.errors import Failure

_ARCHITECTURE = re.compile(r"(?:sm_?|compute_)?(\d{1,2})\.?(\d)(a?)(\+ptx)?")
_PIN = re.compile(r"(?P<name>[A-Za-z0-9][\w.-]*)\s*==?\s*v?(?P<version>\d[\w.+!-]*)")
_REF = re.compile(r"\w[\w./+-]*")


def split_list(text: str) -> list[str]:
    return [item for item in re.split(r"""[\s,;"']+""", text) if item]


def split_options(text: str) -> list[str]:
    """A job's options, given to an invoke task as one `--options` string."""
    try:
        return shlex.split(text)
    except ValueError as error:
        raise Failure(f"Cannot read --options: {error}.") from error


def parse_architectures(text: str) -> tuple[str, ...]:
    """`8.0;9.0`, `8.0 9.0` and `sm_80,sm_90` are all ("8.0", "9.0")."""
    found: dict[tuple[int, int, str], bool] = {}
    for item in split_list(text) or [text]:
        match = _ARCHITECTURE.fullmatch(item.lower())
        if not match or int(match[1]) < 3:
            raise Failure(f"{item!r} is not a CUDA architecture.", "Write them as in --arch 8.0,9.0.")
        key = (int(match[1]), int(match[2]), match[3])
        found[key] = found.get(key, False) or bool(match[4])
    return tuple(
        f"{major}.{minor}{suffix}{'+PTX' if ptx else ''}"
        for (major, minor, suffix), ptx in sorted(found.items())
    )


def resolve_ops(typed: tuple[str, ...], variables: Mapping[str, str]) -> tuple[str, ...]:
    """The ops' own names, given each op's build variable. `AIO` and `DS_BUILD_AIO` mean async_io."""
    aliases = {variable.lower().removeprefix("ds_build_"): name for name, variable in variables.items()}
    aliases |= {name.lower(): name for name in variables}
    resolved = set()
    for item in typed:
        key = item.lower().replace("-", "_").removeprefix("ds_build_")
        if key not in aliases:
            guess = "".join(f" Did you mean {name}?" for name in get_close_matches(key, variables, n=1))
            raise Failure(
                f"This DeepSpeed has no op {item!r}.{guess}", f"Its ops are: {', '.join(sorted(variables))}."
            )
        resolved.add(aliases[key])
    return tuple(sorted(resolved))


def checked_ref(text: str) -> str:
    ref = text.strip()
    if not _REF.fullmatch(ref) or ".." in ref:
        raise Failure(f"{text!r} is not a git ref.", "Give a branch, a tag or a commit.")
    return ref


def parse_pin(text: str) -> tuple[str, str]:
    """The normalised name and the version of `NAME==VERSION`."""
    match = _PIN.fullmatch(text.strip().strip("'\""))
    if not match:
        raise Failure(f"{text!r} is not a pin.", "Write NAME==VERSION, as in transformers==4.56.2.")
    return canonicalize_name(match["name"]), match["version"]
