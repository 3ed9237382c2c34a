"""The stacks that the signal handlers of UCX, glog, absl, Triton and TVM print."""

import re

from crashtriage.model.crash import Crash, Frame
from crashtriage.model.enums import Kind
from crashtriage.text.traces.passage import (
    Parser,
    Passage,
    Trust,
    fault_at,
    frame,
    located,
    mark_handler,
    numbered_run,
    passage_of_rows,
    run_of,
    signal_named,
)

_CAUGHT = re.compile(r"Caught signal (\d+) \((?:.{0,100} at address (0x[0-9a-f]+|\(nil\)))?|Signal \((\d+)\) received")
_UCX_FRAME = re.compile(r"\s*(?P<number>\d{1,4}) +(0x[0-9a-f]{16}) (.*)\(\) +(\S*:\d+)$")
_GLOG_HEADING = re.compile(r"\*\*\* (?:Signal \d+ \()?(SIG[A-Z]+)\)? (?:\(@?(0x[0-9a-f]+)\) )?received")
_GLOG_FRAME = re.compile(r"\s*(PC: )?@ +(0x[0-9a-f]+|[0-9a-f]{16})(?: +(?:\d+|\(unknown\))(?= +\S))? *(.*)")
_TRITON_FRAME = re.compile(r"\s*(?P<number>\d{1,4})# (.+)")
_TVM_FRAME = re.compile(r'\s*File "([^"]*)", line (\d{1,9}), in (.*)')


def _parse_caught(lines: list[str], start: int) -> Passage | None:
    match = _CAUGHT.search(lines[start])
    if match is None:
        return None
    return Passage(
        start, start + 1, Crash(Kind.CRASH, signal=signal_named(match[1] or match[3]), fault=fault_at(match[2]))
    )


def _parse_ucx(lines: list[str], start: int) -> Passage | None:
    rows = numbered_run(lines, start, _UCX_FRAME) if _UCX_FRAME.match(lines[start]) else []
    frames: list[Frame] = []
    for _, match in rows:
        found = located(frame(match[3], None, match[2]), match[4])
        # It prints offsets into each library, and names the nearest export where it has no better symbol.
        found.offset, found.address, found.approximate = found.address, None, match[4].startswith("???")
        found.inlined = bool(frames) and frames[-1].offset == found.offset and frames[-1].function != found.function
        frames.append(found)
    return passage_of_rows(start, rows, Crash(Kind.CRASH, frames=mark_handler(frames)), Trust.HANDLER)


def _parse_glog(lines: list[str], start: int) -> Passage | None:
    if not (_GLOG_HEADING.search(lines[start]) or _GLOG_FRAME.match(lines[start])):
        return None
    crash, top, end = Crash(Kind.CRASH), None, start
    for index in range(start, len(lines)):
        heading, row = _GLOG_HEADING.search(lines[index]), _GLOG_FRAME.match(lines[index])
        if (crash.frames and (heading or (row and row[1]))) or index - end > 2:
            break
        if heading:
            crash.signal = heading[1]
            crash.fault = fault_at(heading[2] if heading[1] in ("SIGSEGV", "SIGBUS") else None)
        elif row and row[1]:
            top = frame(row[3], None, row[2])
        elif row:
            crash.frames.append(frame(row[3], None, row[2]))
        end = index + 1 if heading or row else end
    addresses = [found.address for found in crash.frames]
    if top and top.address in addresses:
        for printed in crash.frames[: addresses.index(top.address)]:
            printed.handler = True
    elif top:
        crash.frames.insert(0, top)
    if crash.signal == "SIGTERM":
        return Passage(start, end, Crash(Kind.INCOMPLETE))
    return Passage(start, end, crash, Trust.HANDLER if top or crash.signal else Trust.THROW_SITE)


def _triton_frame(text: str) -> Frame:
    name, found_in, path = text.rpartition(" in ")
    if found_in:
        return frame(name, path, name if re.fullmatch(r"0x[0-9A-Fa-f]+", name) else None)
    name, found_at, place = text.rpartition(" at ")
    return located(frame(name), place) if found_at else frame(text)


def _parse_triton(lines: list[str], start: int) -> Passage | None:
    rows = numbered_run(lines, start, _TRITON_FRAME) if _TRITON_FRAME.match(lines[start]) else []
    frames = mark_handler([_triton_frame(match[2]) for _, match in rows])
    return passage_of_rows(start, rows, Crash(Kind.CRASH, frames=frames), Trust.HANDLER) if len(rows) > 1 else None


def _parse_tvm(lines: list[str], start: int) -> Passage:
    rows = list(run_of(lines, start + 1, _TVM_FRAME, patience=0))
    frames = [located(frame(match[3]), f"{match[1]}:{match[2]}".removeprefix("<unknown>")) for _, match in rows]
    return Passage(
        start, rows[-1][0] + 1 if rows else start + 1, Crash(Kind.CRASH, signal="SIGSEGV", frames=frames), Trust.HANDLER
    )


PARSERS = (
    Parser(("Caught signal ", "Signal ("), _parse_caught),
    Parser(("() ",), _parse_ucx),
    Parser(("@ ", "*** SIG", "*** Signal"), _parse_glog),
    Parser(("0# ", "1# "), _parse_triton),
    Parser(("Segfault encountered !",), _parse_tvm),
)
