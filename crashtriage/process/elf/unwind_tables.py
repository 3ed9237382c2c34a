"""Look up one function's unwind rules in a library's .eh_frame.

By hand, since pyelftools can only parse a whole table: that takes it 1.6 s a megabyte, and libtorch has 18.
"""

import struct
from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from crashtriage.process.elf.address_space import LoadedModule
from crashtriage.process.elf.image import Image

# DW_EH_PE pointer encodings: the low bits give the size, and the high ones the base.
_POINTER_FORMATS = {0: "<Q", 2: "<H", 3: "<I", 4: "<Q", 10: "<h", 11: "<i", 12: "<q"}
_SIZE_BITS, _BASE_BITS, _PC_RELATIVE = 0x0F, 0x70, 0x10
_SORTED_INDEX = b"\x01\x1b\x03\x3b"  # the .eh_frame_hdr that every linker writes
_DEBUG_FRAME_CIE_ID = b"\xff\xff\xff\xff"
_DAMAGE = (ValueError, LookupError, TypeError, struct.error)


class Rules(NamedTuple):
    """One function's FDE and its CIE, in .debug_frame form."""

    start: int
    size: int
    common: bytes
    instructions: bytes


class _CommonEntry(NamedTuple):
    body: bytes  # in .debug_frame form
    encoding: int  # of its FDEs' pointers
    augmented: bool  # its FDEs have augmentation data


class _Index(NamedTuple):
    """Functions in order, and their FDEs, both relative to `origin`."""

    origin: int
    functions: Sequence[int]
    entries: Sequence[int]


class _Cursor:
    def __init__(self, image: Image, address: int) -> None:
        segment = image.segment_at(address)
        if segment is None:
            raise ValueError("outside the file")
        self._image = image
        self._to_offset = segment.offset - segment.address
        self.address = address

    def take(self, size: int) -> bytes:
        self.address += size
        return self._image.read(self.address - size + self._to_offset, size)

    def number(self, layout: str) -> int:
        return int(struct.unpack(layout, self.take(struct.calcsize(layout)))[0])

    def entry_end(self) -> int:
        """Reads the length that starts each entry."""
        length = self.number("<I")
        return self.address + length

    def text(self) -> bytes:
        data = b""
        while (letter := self.take(1)) not in (b"", b"\0"):
            data += letter
        return data

    def leb128(self) -> bytes:
        data = self.take(1)
        while data[-1] & 0x80 and len(data) < 10:
            data += self.take(1)
        return data

    def pointer(self, encoding: int) -> int:
        base = self.address if encoding & _BASE_BITS == _PC_RELATIVE else 0
        return base + self.number(_POINTER_FORMATS[encoding & _SIZE_BITS])


@lru_cache(maxsize=256)
def _read_cie(image: Image, address: int) -> _CommonEntry:
    cursor = _Cursor(image, address)
    end = cursor.entry_end()
    cursor.take(4)  # its id
    version, augmentation = cursor.take(1), cursor.text()
    factors_and_return_column = cursor.leb128() + cursor.leb128() + cursor.take(1)
    encoding = 0
    for letter in augmentation.decode("ascii"):
        if letter in "zL":
            cursor.take(1)
        elif letter == "R":
            encoding = cursor.number("B")
        elif letter == "P":
            cursor.pointer(cursor.number("B"))
    kept = b"S\0" if b"S" in augmentation else b"\0"  # S marks a signal frame
    body = _DEBUG_FRAME_CIE_ID + version + kept + factors_and_return_column + cursor.take(end - cursor.address)
    return _CommonEntry(body, encoding, b"z" in augmentation)


def _read_fde(image: Image, address: int) -> Rules:
    cursor = _Cursor(image, address)
    end = cursor.entry_end()
    common = _read_cie(image, cursor.address - cursor.number("<I"))
    start, size = cursor.pointer(common.encoding), cursor.pointer(common.encoding & _SIZE_BITS)
    if common.augmented:
        cursor.take(cursor.number("B"))
    return Rules(start, size, common.body, cursor.take(end - cursor.address))


@lru_cache(maxsize=256)
def _index(image: Image) -> _Index:
    header = image.elf.segment("PT_GNU_EH_FRAME")
    if header is None or image.read(header.offset, 4) != _SORTED_INDEX:
        return _built_index(image)
    count = int.from_bytes(image.read(header.offset + 8, 4), "little")
    table = header.offset + 12
    pairs = memoryview(image.data)[table : table + 8 * count].cast("i")
    return _Index(header.address, pairs[::2], pairs[1::2])


def _built_index(image: Image) -> _Index:
    """A static link leaves the index out."""
    section = image.elf.sections.get(".eh_frame")
    if section is None:
        return _Index(0, [], [])
    pairs = []
    cursor = _Cursor(image, section.address)
    while cursor.address < section.address + section.size:
        entry, end = cursor.address, cursor.entry_end()
        is_terminator = end == cursor.address
        if not is_terminator and (to_cie := cursor.number("<I")):
            pairs.append((cursor.pointer(_read_cie(image, entry + 4 - to_cie).encoding), entry))
        cursor.address = end
    pairs.sort()
    return _Index(0, [function for function, _ in pairs], [entry for _, entry in pairs])


@lru_cache(maxsize=8192)
def _rules_in_file(image: Image, address: int) -> Rules | None:
    try:
        index = _index(image)
        row = bisect_right(index.functions, address - index.origin) - 1
        rules = _read_fde(image, index.origin + index.entries[row])
    except _DAMAGE:
        return None
    return rules if 0 <= rules.start <= address < rules.start + rules.size else None


def rules_at(module: LoadedModule | None, address: int) -> Rules | None:
    if module is None or module.image is None:
        return None
    rules = _rules_in_file(module.image, address - module.bias)
    return rules._replace(start=rules.start + module.bias) if rules else None
