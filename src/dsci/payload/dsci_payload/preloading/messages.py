"""How a stand-in and the preloader talk: over a socket that only their user can reach."""

from __future__ import annotations

import marshal
import os
import socket
import struct
from contextlib import contextmanager
from typing import Any, Iterator, Sequence

# The files in a preloader's folder.
SOCKET, SETTINGS, LOG = "socket", "settings.json", "log"
# A fork takes over the stand-in's open files under the same numbers, which must be below this.
MOST_DESCRIPTORS = 200
_LONGEST_MESSAGE = 1 << 20


def listen(folder: str) -> socket.socket:
    """Takes the place of any earlier preloader."""
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with _address(folder) as address:
        if os.path.lexists(address):
            os.unlink(address)
        listener.bind(address)
    listener.listen()
    return listener


def connect(folder: str) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    try:
        with _address(folder) as address:
            connection.connect(address)
    except OSError:
        connection.close()
        raise
    return connection


def peer(connection: socket.socket) -> tuple[int, int]:
    """The process and the user at the other end."""
    process, user, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return process, user


def send(connection: socket.socket, message: dict[str, Any], descriptors: Sequence[int] = ()) -> None:
    socket.send_fds(connection, [marshal.dumps(message)], descriptors)


def receive(connection: socket.socket) -> tuple[dict[str, Any], list[int]]:
    """The message is empty if the other side has gone."""
    try:
        data, descriptors, _, _ = socket.recv_fds(connection, _LONGEST_MESSAGE, MOST_DESCRIPTORS)
    except ConnectionError:
        return {}, []
    return marshal.loads(data) if data else {}, descriptors


@contextmanager
def _address(folder: str) -> Iterator[str]:
    """A socket's path holds 107 bytes, and the folder's may be longer."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{descriptor}/{SOCKET}"
    finally:
        os.close(descriptor)
