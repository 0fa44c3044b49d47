"""A job's options, given to an invoke task as one `--options` string."""

import shlex

from dsci.model.errors import Failure


def split_options(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise Failure(f"Cannot read --options: {error}.") from error
