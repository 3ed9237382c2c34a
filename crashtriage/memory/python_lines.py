"""The source line of a bytecode instruction. CPython's `lnotab_notes.txt` and `locations.md` describe the tables.

A generated function may have a million instructions, so no loop here is written in Python for each of them.
"""

from __future__ import annotations

import re
from array import array
from bisect import bisect_right
from collections import Counter
from itertools import accumulate

# From 3.11, an entry is a byte with its top bit set, then others without. That first byte holds a form and a length.
_INSTRUCTIONS_OF_BYTE = bytes((byte & 7) + 1 if byte & 0x80 else 0 for byte in range(256))
_SAME_LINE_FORM, _FIRST_VARINT_FORM = 10, 13
# Forms 11 and 12 advance by one and two lines. Forms 13 and 14 go on with the change, as a signed varint.
_LINE_CHANGE = re.compile(rb"[\xd8-\xe7]|[\xe8-\xf7][\x40-\x7f]{0,5}[\x00-\x3f]")
_LONGEST_ENTRY_HEAD = 7
_NO_LINE = -128


def lines_before(table: bytes, instruction: int, minor_version: int) -> int:
    """How far the instruction with this index is from its function's first line."""
    if minor_version == 10:
        count = bisect_right(list(accumulate(table[::2])), 2 * instruction) + 1
        changes = array("b", table[1::2][:count])
        return sum(changes) - _NO_LINE * changes.count(_NO_LINE)
    entry = bisect_right(list(accumulate(table.translate(_INSTRUCTIONS_OF_BYTE))), instruction)
    earlier = Counter(_LINE_CHANGE.findall(table, 0, entry))
    if own := _LINE_CHANGE.match(table, entry, entry + _LONGEST_ENTRY_HEAD):
        earlier[own[0]] += 1
    return sum(_change(head) * count for head, count in earlier.items())


def _change(head: bytes) -> int:
    form = head[0] >> 3 & 15
    if form < _FIRST_VARINT_FORM:
        return form - _SAME_LINE_FORM
    number = sum((byte & 0x3F) << 6 * index for index, byte in enumerate(head[1:]))
    return -(number >> 1) if number & 1 else number >> 1
