"""Tell inputs apart by content, and see through compression."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, Literal, cast

from crashtriage.process.elf.format import MAGIC

Content = Literal["core", "apport", "text"]
_APPORT = re.compile(rb"ProblemType: Crash\n")
_COMPRESSED = {b"\x28\xb5\x2f\xfd": "zstd", b"\x04\x22\x4d\x18": "lz4", b"\xfd7zX": "xz", b"\x1f\x8b\x08": "gzip"}
HEAD_SIZE = 64


def compression(head: bytes) -> str | None:
    return next((name for magic, name in _COMPRESSED.items() if head.startswith(magic)), None)


def content_of(head: bytes) -> Content:
    if head.startswith(MAGIC):
        return "core"
    return "apport" if _APPORT.match(head) else "text"


class _UpToDamage(io.RawIOBase):
    """Ends where a compressed stream is cut or damaged, so that what came before is still used."""

    def __init__(self, stream: io.BufferedIOBase) -> None:
        self._stream = stream
        self.damage: str | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "memoryview") -> int:  # type: ignore[override]
        try:
            data = b"" if self.damage else self._stream.read1(len(buffer))
        except Exception as error:  # each library has errors of its own
            self.damage, data = str(error), b""
        buffer[: len(data)] = data
        return len(data)


@contextmanager
def unpacked(file: io.BufferedReader) -> Iterator[io.BufferedReader]:
    name = compression(file.peek(HEAD_SIZE))
    yield io.BufferedReader(_UpToDamage(_decompressor(name, file)), 1 << 20) if name else file


def damage_in(stream: io.BufferedReader) -> str | None:
    return stream.raw.damage if isinstance(stream.raw, _UpToDamage) else None


def _decompressor(name: str, file: BinaryIO) -> io.BufferedIOBase:
    if name == "zstd":
        import zstandard

        return cast(io.BufferedIOBase, zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True))
    if name == "lz4":
        import lz4.frame

        return cast(io.BufferedIOBase, lz4.frame.open(file))
    if name == "xz":
        import lzma

        return lzma.LZMAFile(file)
    import gzip

    return gzip.GzipFile(fileobj=file)
