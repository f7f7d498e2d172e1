"""The guest's end of the stream to the host: stdin and stdout, cut into frames."""

from __future__ import annotations

import os
import select

from . import wire


class Host:
    def __init__(self) -> None:
        self._unsent = bytearray()
        self.unread = bytearray()  # what came while we waited to write
        os.set_blocking(1, False)

    def receive(self) -> tuple[bytes, bytearray]:
        header = self._take(wire.HEADER)
        return bytes(header[:1]), self._take(int.from_bytes(header[1:], "big"))

    def _take(self, count: int) -> bytearray:
        while len(self.unread) < count:
            self._read(min(count - len(self.unread), 1 << 20))
        data, self.unread = self.unread, self.unread[count:]
        del data[count:]
        return data

    def _read(self, most: int) -> None:
        try:
            piece = os.read(0, most)
        except BlockingIOError:  # stdin and stdout may be one socket
            select.select([0], [], [])
            return
        if not piece:
            os._exit(0)  # the host is gone, and our end is the end of every process here
        self.unread += piece

    def send(self, kind: bytes, body: bytes | bytearray = b"") -> None:
        for start in range(0, len(body) or 1, wire.CHUNK):
            piece = body[start : start + wire.CHUNK]
            self._unsent += wire.header(kind, len(piece)) + piece
            if len(self._unsent) >= wire.CHUNK:
                self.flush()

    def flush(self) -> None:
        """Keeps reading, since the host may not read on until its own frame is through."""
        while self._unsent:
            try:
                del self._unsent[: os.write(1, self._unsent)]
            except BlockingIOError:
                if select.select([0], [1], [])[0]:
                    self._read(wire.CHUNK)
