"""A stand-in executable that holds just the unwind rules which a set of stacks can need.

Every return address is somewhere in a stack or a register. Copying the rules for those addresses
spares gdb the libraries themselves: it reads kilobytes in place of a gigabyte.
"""

import struct
from bisect import bisect_right
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from crashtriage.process.elf import format as elf
from crashtriage.process.elf.address_space import AddressSpace, LoadedModule
from crashtriage.process.elf.architecture import Architecture
from crashtriage.process.elf.image import Image

# DW_EH_PE pointer encodings: the low bits give the size, and these the base.
_POINTER_FORMATS = {0: "<Q", 2: "<H", 3: "<I", 4: "<Q", 10: "<h", 11: "<i", 12: "<q"}
_PC_RELATIVE = 0x10
_SORTED_INDEX = b"\x01\x1b\x03\x3b"  # the .eh_frame_hdr that every linker writes
_PROGBITS, _STRTAB, _NOBITS, _ALLOC_EXECUTE = 1, 3, 8, 6


class Rules(NamedTuple):
    """One function's FDE and its CIE, in .debug_frame form."""

    start: int
    size: int
    common: bytes
    instructions: bytes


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

    def leb128(self) -> bytes:
        data = self.take(1)
        while data[-1] & 0x80 and len(data) < 10:
            data += self.take(1)
        return data

    def pointer(self, encoding: int) -> int:
        base = self.address if encoding & 0x70 == _PC_RELATIVE else 0
        return base + self.number(_POINTER_FORMATS[encoding & 0xF])


def _read_cie(image: Image, address: int) -> tuple[bytes, int, bool]:
    """Its .debug_frame body, its FDEs' pointer encoding, and whether they have augmentation data."""
    cursor = _Cursor(image, address)
    end = address + 4 + cursor.number("<I")
    version = cursor.take(5)[4:]
    augmentation = b"".join(iter(lambda: cursor.take(1).strip(b"\0"), b""))
    factors = cursor.leb128() + cursor.leb128() + cursor.take(1)
    encoding = 0
    for letter in augmentation.decode("ascii"):
        if letter in "zL":
            cursor.take(1)
        elif letter == "R":
            encoding = cursor.number("B")
        elif letter == "P":
            cursor.pointer(cursor.number("B"))
    signal_frame = b"S" if b"S" in augmentation else b""
    body = b"\xff" * 4 + version + signal_frame + b"\0" + factors + cursor.take(end - cursor.address)
    return body, encoding, b"z" in augmentation


def _fde_index(image: Image) -> tuple[int, memoryview]:
    """The address of .eh_frame_hdr, and its pairs of function and FDE, both relative to it."""
    for segment in image.segments:
        if segment.type == elf.PT_GNU_EH_FRAME and image.read(segment.offset, 4) == _SORTED_INDEX:
            count = int.from_bytes(image.read(segment.offset + 8, 4), "little")
            table = segment.offset + 12
            return segment.address, memoryview(image.data)[table : table + 8 * count].cast("i")
    raise ValueError("no unwind index")


def rules_at(module: LoadedModule | None, address: int) -> Rules | None:
    if module is None or module.image is None:
        return None
    with suppress(ValueError, LookupError, TypeError, struct.error):
        origin, index = _fde_index(module.image)
        row = bisect_right(index[::2], address - module.bias - origin) - 1
        cursor = _Cursor(module.image, origin + index[2 * row + 1])
        end = cursor.address + 4 + cursor.number("<I")
        common, encoding, augmented = _read_cie(module.image, cursor.address - cursor.number("<I"))
        start, size = cursor.pointer(encoding) + module.bias, cursor.pointer(encoding & 0xF)
        if augmented:
            cursor.take(cursor.number("B"))
        if 0 <= start <= address < start + size:
            return Rules(start, size, common, cursor.take(end - cursor.address))
    return None


def _entry(body: bytes) -> bytes:
    padded = body.ljust(elf.aligned(len(body) + 4, 8) - 4, b"\0")
    return struct.pack("<I", len(padded)) + padded


def stand_in(architecture: Architecture, space: AddressSpace, addresses: Iterable[int]) -> bytes:
    functions = set()
    for address in addresses:
        module = space.module_at(address)
        # A call that never returns may be the last instruction of its function.
        functions |= {rules_at(module, address), rules_at(module, address - 1)}
    frames = bytearray()
    cies: dict[bytes, int] = {}
    for rules in sorted(filter(None, functions)):
        if rules.common not in cies:
            cies[rules.common] = len(frames)
            frames += _entry(rules.common)
        frames += _entry(struct.pack("<IQQ", cies[rules.common], rules.start, rules.size) + rules.instructions)
    return _executable(architecture, bytes(frames))


def _executable(architecture: Architecture, debug_frame: bytes) -> bytes:
    names = b"\0.text\0.debug_frame\0.shstrtab\0\0\0"
    names_at = elf.HEADER.size + len(debug_frame)
    sections = [
        elf.Section(),
        elf.Section(names.index(b".text"), _NOBITS, _ALLOC_EXECUTE, address=elf.PAGE, size=1),
        elf.Section(names.index(b".debug_frame"), _PROGBITS, offset=elf.HEADER.size, size=len(debug_frame)),
        elf.Section(names.index(b".shstrtab"), _STRTAB, offset=names_at, size=len(names)),
    ]
    linux = elf.IDENT + b"\x03"
    header = elf.Header(linux, elf.ET_EXEC, architecture.elf_machine, sections_at=names_at + len(names))
    header = header._replace(section_count=len(sections), names_section=len(sections) - 1)
    return elf.HEADER.pack(*header) + debug_frame + names + b"".join(elf.SECTION.pack(*row) for row in sections)
