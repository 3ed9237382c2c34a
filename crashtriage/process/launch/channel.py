"""Messages between two of crashtriage's own processes."""

import pickle
import select
import socket
from contextlib import suppress

_LENGTH_SIZE = 8


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        self._socket.setblocking(True)  # whatever the default timeout is

    @classmethod
    def pair(cls) -> tuple["Channel", "Channel"]:
        one, other = socket.socketpair()
        return cls(one), cls(other)

    def fileno(self) -> int:
        return self._socket.fileno()

    def send(self, message: object) -> None:
        """If the other side is gone, the next `receive` says so."""
        data = pickle.dumps(message)
        with suppress(ConnectionError):
            self._socket.sendall(len(data).to_bytes(_LENGTH_SIZE, "little") + data, socket.MSG_NOSIGNAL)

    def is_ready(self, timeout: float | None = 0) -> bool:
        """Whether a message or the end has come."""
        poller = select.poll()
        poller.register(self._socket, select.POLLIN)
        return bool(poller.poll(None if timeout is None else timeout * 1000))

    def receive(self) -> object:
        """Raises EOFError once the other side is gone."""
        size = int.from_bytes(self._read(_LENGTH_SIZE), "little")
        return pickle.loads(self._read(size))

    def _read(self, size: int) -> bytearray:
        data = bytearray()
        while len(data) < size:
            try:
                piece = self._socket.recv(size - len(data), socket.MSG_WAITALL)
            except ConnectionError as error:
                raise EOFError from error
            if not piece:
                raise EOFError
            data += piece
        return data

    def close(self) -> None:
        self._socket.close()
