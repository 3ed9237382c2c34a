"""Give a packed core a file of its own."""

import binascii
import io
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, cast

from crashtriage.common.errors import UserError
from crashtriage.process.cores.sniff import HEAD_SIZE, content_of, unpacked

_BLOCK = 64 << 10
_ZEROS = bytes(_BLOCK)
_SPARE_ROOM = 128 << 20
_BLOCKS_PER_CHECK = 256


@contextmanager
def plain_core(stream: io.BufferedReader) -> Iterator[BinaryIO]:
    """The core in `stream`, as a seekable file. An unpacked one never has a name, so no exit can leave it behind."""
    if content_of(stream.peek(HEAD_SIZE)) == "apport":
        with unpacked(io.BufferedReader(_ApportCore(stream))) as inner, plain_core(inner) as file:
            yield file
    elif stream.seekable():
        yield stream
    else:
        with tempfile.TemporaryFile(prefix="crashtriage-") as temporary:
            _copy_sparsely(stream, cast(BinaryIO, temporary))
            yield cast(BinaryIO, temporary)


def _copy_sparsely(source: BinaryIO, target: BinaryIO) -> None:
    written = 0
    while block := source.read(_BLOCK):
        if block == _ZEROS:
            target.seek(_BLOCK, os.SEEK_CUR)
            continue
        if written % _BLOCKS_PER_CHECK == 0 and shutil.disk_usage(tempfile.gettempdir()).free < _SPARE_ROOM:
            raise UserError(f"no room to unpack this core in {tempfile.gettempdir()}. Set TMPDIR to a larger disk.")
        target.write(block)
        written += 1
    target.truncate()


class _ApportCore(io.RawIOBase):
    """apport's CoreDump field: compressed data, in indented lines that are each base64 by themselves."""

    def __init__(self, report: BinaryIO) -> None:
        self._report = report
        self._pending = memoryview(b"")
        if not any(line.startswith(b"CoreDump: base64") for line in report):
            raise UserError("this apport report has no core. Analyse the text of its Stacktrace field.")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "memoryview") -> int:  # type: ignore[override]
        while not self._pending:
            line = self._report.readline()
            if not line.startswith(b" "):
                return 0
            whole = line.strip()
            self._pending = memoryview(binascii.a2b_base64(whole[: len(whole) // 4 * 4]))
        size = min(len(buffer), len(self._pending))
        buffer[:size], self._pending = self._pending[:size], self._pending[size:]
        return size
