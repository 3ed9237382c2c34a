"""The reports of AddressSanitizer and valgrind."""

import itertools
import re

from crashtriage.model.crash import Crash, Frame
from crashtriage.model.enums import Kind
from crashtriage.text.patterns import lazy
from crashtriage.text.traces.passage import (
    Parser,
    Passage,
    Trust,
    fault_at,
    frame,
    located,
    numbered_run,
    run_of,
    signal_named,
)

_ASAN_ERROR = lazy(r"ERROR: \w+Sanitizer: ([\w-]+)(?: on (?:unknown )?address (0x[0-9a-f]+))?")
_ASAN_FRAME = lazy(r"\s*#(?P<number>\d{1,5}) +(0x[0-9a-f]+) +(?:in )?(.*)")
_ASAN_MODULE = lazy(r"\(([^()]+)\+(0x[0-9a-f]+)\)")
_VALGRIND_ERROR = lazy(
    r"\s*==\d+== (Invalid (?:read|write|free)|Jump to the invalid"
    r"|Process terminating with default action of signal (\d+))"
)
_VALGRIND_FRAME = lazy(r"\s*==\d+== +(at|by) (0x[0-9A-F]+): (.*)")


def _as_return_addresses(frames: list[Frame]) -> list[Frame]:
    """Both tools print one less than the return address, which every other format prints."""
    top = frames[0].address if frames else None
    for inner, found in itertools.pairwise(frames):
        inner.inlined = inner.address == found.address and inner.function != found.function
    for found in frames:
        if found.address and found.address != top:
            found.address, found.offset = found.address + 1, found.offset and found.offset + 1
    return frames


def _asan_frame(match: re.Match[str]) -> Frame:
    text = match[3].partition(" (BuildId: ")[0]
    start = text.rfind("(")
    if module := _ASAN_MODULE.fullmatch(text, max(start, 0)):
        return frame(text[:start], module[1], match[2], int(module[2], 16))
    name, _, place = text.rpartition(" ")
    return (
        located(frame(name, None, match[2]), place)
        if name and re.search(r"[./]", place)
        else frame(text, None, match[2])
    )


def _parse_asan(lines: list[str], start: int) -> Passage | None:
    error = _ASAN_ERROR.search(lines[start])
    if error is None:
        return None
    rows = numbered_run(lines, start + 1, _ASAN_FRAME, patience=6)
    crash = Crash(
        Kind.CRASH, signal=signal_named(error[1]), frames=_as_return_addresses([_asan_frame(row[1]) for row in rows])
    )
    crash.fault, crash.abort_message = fault_at(error[2]), None if crash.signal else f"AddressSanitizer: {error[1]}"
    # The stacks that follow show where the memory was freed and allocated.
    end = rows[-1][0] + 1 if rows else start + 1
    for index, _ in run_of(lines, end, _ASAN_FRAME, patience=6):
        end = index + 1
    leak = error[1] == "detected"
    return Passage(start, end, Crash(Kind.INCOMPLETE) if leak else crash, Trust.DEBUGGER)


def _valgrind_frame(match: re.Match[str]) -> Frame:
    name, _, place = match[3].removesuffix(")").rpartition(" (")
    if place.startswith("in "):
        return frame(name, place[3:], match[2])
    return located(frame(name, None, match[2]), place) if name else frame(match[3], None, match[2])


def _parse_valgrind(lines: list[str], start: int) -> Passage | None:
    error = _VALGRIND_ERROR.match(lines[start])
    if error is None:
        return None
    frames: list[Frame] = []
    end = start + 1
    for index, match in run_of(lines, start + 1, _VALGRIND_FRAME):
        if frames and match[1] == "at":
            break
        frames.append(_valgrind_frame(match))
        end = index + 1
    crash = Crash(Kind.CRASH, signal=signal_named(error[2] or ""), frames=_as_return_addresses(frames))
    crash.abort_message = None if error[2] else f"valgrind: {error[1]}"
    return Passage(start, end, crash, Trust.DEBUGGER)


PARSERS = (
    Parser(("Sanitizer: ",), _parse_asan),
    Parser(("== Invalid ", "== Jump to", "== Process terminating"), _parse_valgrind),
)
