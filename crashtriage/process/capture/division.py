"""Why an integer division trapped. Only x86 traps: on a divisor of zero, and on a quotient that does not fit."""

import logging
import re

from crashtriage.memory.protocols import Memory, Unreadable
from crashtriage.model.enums import Division

_log = logging.getLogger(__name__)
# In the order of their numbers in an instruction.
_REGISTERS = ("rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", *(f"r{number}" for number in range(8, 16)))
# div or idiv, with the prefixes for 16 and 64 bits: 48 f7 7e 08 is `idivq 8(%rsi)`.
_DIVIDE = re.compile(
    rb"(?P<short>\x66)?(?P<rex>[\x40-\x4f])?(?P<opcode>[\xf6\xf7])(?P<mode>[\x30-\x3f\x70-\x7f\xb0-\xbf\xf0-\xff])"
)
_LONGEST_INSTRUCTION = 10
_REX_BASE, _REX_INDEX, _REX_WIDE = 1, 2, 8
_DIRECT, _HAS_INDEX, _NO_BASE = 3, 4, 5
_DISPLACEMENT_SIZES = (0, 1, 4)
_ADDRESS_MASK = (1 << 64) - 1


def explain_division(registers: dict[str, int], memory: Memory | None) -> Division | None:
    """Without `memory`, only the dividend is looked at. None where that leaves both reasons open."""
    if not registers.keys() >= set(_REGISTERS):
        return None
    if memory:
        try:
            return _by_divisor(registers, memory)
        except Unreadable:
            _log.debug("the divisor is unreadable, so only the dividend can explain the SIGFPE")
    if any(_is_smallest(registers, size) for size in (1, 2, 4, 8)):
        return None
    return Division.BY_ZERO


def _low(value: int, size: int) -> int:
    return int.from_bytes(value.to_bytes(8, "little")[:size], "little", signed=True)


def _is_smallest(registers: dict[str, int], size: int) -> bool:
    """The dividend is in ax for bytes, and otherwise in the low parts of rdx and rax."""
    upper_half = registers["rax"] >> 8 if size == 1 else registers["rdx"]
    return _low(upper_half, size) == -1 and _low(registers["rax"], size) == -(1 << 8 * size - 1)


def _by_divisor(registers: dict[str, int], memory: Memory) -> Division | None:
    code = memory.read(registers["rip"], _LONGEST_INSTRUCTION)
    instruction = _DIVIDE.match(code)
    if instruction is None:
        raise Unreadable
    rex = instruction["rex"][0] if instruction["rex"] else 0
    size = _operand_size(instruction, rex)
    mode, number = instruction["mode"][0] >> 6, instruction["mode"][0] & 7
    if mode != _DIRECT:
        address = _operand_address(registers, code, instruction.end(), rex)
        value = int.from_bytes(memory.read(address, size), "little")
    elif size == 1 and not rex and number >= 4:  # ah, ch, dh or bh
        value = registers[_REGISTERS[number - 4]] >> 8
    else:
        value = _register(registers, number, rex & _REX_BASE)
    if _low(value, size) == 0:
        return Division.BY_ZERO
    return Division.OVERFLOW if _low(value, size) == -1 and _is_smallest(registers, size) else None


def _operand_size(instruction: re.Match[bytes], rex: int) -> int:
    if instruction["opcode"] == b"\xf6":
        return 1
    if rex & _REX_WIDE:
        return 8
    return 2 if instruction["short"] else 4


def _register(registers: dict[str, int], number: int, is_extended: int) -> int:
    return registers[_REGISTERS[number + 8 if is_extended else number]]


def _operand_address(registers: dict[str, int], code: bytes, position: int, rex: int) -> int:
    """`position` is just past the ModRM byte. Intel's manual, volume 2, section 2.1.5, has the encoding."""
    mode, base = code[position - 1] >> 6, code[position - 1] & 7
    has_index, address = base == _HAS_INDEX, 0
    if has_index:
        scale, index, base = code[position] >> 6, code[position] >> 3 & 7, code[position] & 7
        position += 1
        if index != _HAS_INDEX or rex & _REX_INDEX:
            address = _register(registers, index, rex & _REX_INDEX) << scale
    displacement_size = _DISPLACEMENT_SIZES[mode]
    if mode == 0 and base == _NO_BASE:
        displacement_size = 4
        if not has_index:  # relative to the next instruction
            address = registers["rip"] + position + displacement_size
    else:
        address += _register(registers, base, rex & _REX_BASE)
    displacement = int.from_bytes(code[position : position + displacement_size], "little", signed=True)
    return (address + displacement) & _ADDRESS_MASK
