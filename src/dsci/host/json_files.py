"""Reading and writing typed JSON. A file whose name ends in `.gz` is compressed."""

import codecs
import gzip
import os
import zlib
from pathlib import Path
from typing import TypeVar

import msgspec

from dsci.host.files import write_atomically
from dsci.model.errors import Failure

T = TypeVar("T")


class UnreadableJson(Failure):
    """The file is missing, cut short, damaged or of another shape."""

    def __init__(self, path: Path, error: Exception, cure: str) -> None:
        self.reason = getattr(error, "strerror", None) or str(error)
        self.is_missing = isinstance(error, FileNotFoundError)
        super().__init__(f"Cannot read {path}: {self.reason}", cure)


def read_json(path: Path, shape: type[T], cure: str = "") -> T:
    try:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        return msgspec.json.decode(content.removeprefix(codecs.BOM_UTF8), type=shape, dec_hook=_decode_path)
    except (OSError, EOFError, zlib.error, UnicodeDecodeError, msgspec.DecodeError) as error:
        raise UnreadableJson(path, error, cure) from error


def _decode_path(kind: type[Path], text: str) -> Path:
    """Paths are the one stored type that msgspec does not know."""
    return kind(text)


def read_cached_json(path: Path, shape: type[T]) -> T | None:
    """For a file that can be made again: None if it is unreadable."""
    try:
        return read_json(path, shape)
    except UnreadableJson:
        return None


def write_json(path: Path, value: object) -> None:
    content = msgspec.json.encode(value, enc_hook=os.fspath)
    write_atomically(path, gzip.compress(content, compresslevel=3) if path.suffix == ".gz" else content)
