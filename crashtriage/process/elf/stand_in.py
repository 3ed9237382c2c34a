"""A stand-in executable that holds just the unwind rules which a set of stacks can need.

Every return address is somewhere in a stack or a register. Copying the rules for those addresses
spares gdb the libraries themselves: it reads kilobytes in place of a gigabyte.
"""

import struct
from collections.abc import Iterable

from crashtriage.process.elf import format as elf
from crashtriage.process.elf import writer
from crashtriage.process.elf.address_space import AddressSpace
from crashtriage.process.elf.architecture import Architecture
from crashtriage.process.elf.unwind_tables import rules_at
from crashtriage.process.elf.writer import SectionHeader

_ALLOCATED_CODE = 6
_LINUX_ABI = b"\x03"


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


def _entry(body: bytes) -> bytes:
    padded = body.ljust(elf.aligned(len(body) + 4, 8) - 4, b"\0")
    return struct.pack("<I", len(padded)) + padded


def _executable(architecture: Architecture, debug_frame: bytes) -> bytes:
    names = b"\0.text\0.debug_frame\0.shstrtab\0\0\0"
    frames_at = writer.HEADER.size
    names_at = frames_at + len(debug_frame)
    sections = [
        SectionHeader(),
        SectionHeader(names.index(b".text"), writer.SHT_NOBITS, _ALLOCATED_CODE, address=elf.PAGE, size=1),
        SectionHeader(names.index(b".debug_frame"), writer.SHT_PROGBITS, offset=frames_at, size=len(debug_frame)),
        SectionHeader(names.index(b".shstrtab"), writer.SHT_STRTAB, offset=names_at, size=len(names)),
    ]
    header = writer.Header(
        writer.IDENT + _LINUX_ABI,
        writer.ET_EXEC,
        architecture.elf_machine,
        sections_at=names_at + len(names),
        section_count=len(sections),
        names_section=len(sections) - 1,
    )
    section_table = b"".join(writer.SECTION.pack(*section) for section in sections)
    return writer.HEADER.pack(*header) + debug_frame + names + section_table
