"""The stacks that the signal handlers of UCX, glog and absl print."""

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
    mark_handler,
    numbered_run,
    passage_of_rows,
    signal_named,
)

_CAUGHT = lazy(r"Caught signal (\d+) \((?:.{0,100} at address (0x[0-9a-f]+|\(nil\)))?|Signal \((\d+)\) received")
_UCX_FRAME = lazy(r"\s*(?P<number>\d{1,4}) +(0x[0-9a-f]{16}) (.*)\(\) +(\S*:\d+)$")
_GLOG_HEADING = lazy(r"\*\*\* (?:Signal \d+ \()?(SIG[A-Z]+)\)? (?:\(@?(0x[0-9a-f]+)\) )?received")
_GLOG_FRAME = lazy(r"\s*(PC: )?@ +(0x[0-9a-f]+|[0-9a-f]{16})(?: +(?:\d+|\(unknown\))(?= +\S))? *(.*)")

_PATIENCE = 2  # lines


def _parse_caught(lines: list[str], start: int) -> Passage | None:
    match = _CAUGHT.search(lines[start])
    if match is None or signal_named(match[1] or match[3]) in ("SIGTERM", "SIGINT"):  # a server was told to stop
        return None
    return Passage(
        start, start + 1, Crash(Kind.CRASH, signal=signal_named(match[1] or match[3]), fault=fault_at(match[2]))
    )


def _parse_ucx(lines: list[str], start: int) -> Passage | None:
    if not _UCX_FRAME.match(lines[start]):
        return None
    rows = numbered_run(lines, start, _UCX_FRAME)
    frames: list[Frame] = []
    for _, match in rows:
        place = match[4].rpartition(":")[0]
        found = (
            frame(match[3], place, match[2]) if ".so" in place else located(frame(match[3], None, match[2]), match[4])
        )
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
        starts_another = crash.frames and (heading or (row and row[1]))
        if starts_another or index - end > _PATIENCE:
            break
        if heading:
            crash.signal = heading[1]
            crash.fault = fault_at(heading[2] if heading[1] in ("SIGSEGV", "SIGBUS") else None)
        elif row and row[1]:
            top = frame(row[3], None, row[2])
        elif row:
            crash.frames.append(frame(row[3], None, row[2]))
        end = index + 1 if heading or row else end
    if crash.signal == "SIGTERM":
        return Passage(start, end, Crash(Kind.INCOMPLETE))
    if top:
        _start_at(top, crash.frames)
    return Passage(start, end, crash, Trust.HANDLER if top or crash.signal else Trust.THROW_SITE)


def _start_at(top: Frame, frames: list[Frame]) -> None:
    """`top` is where the signal struck. The frames above it are the handler's."""
    addresses = [found.address for found in frames]
    if top.address not in addresses:
        frames.insert(0, top)
        return
    for printed in frames[: addresses.index(top.address)]:
        printed.handler = True


PARSERS = (
    Parser(("Caught signal ", "Signal ("), _parse_caught),
    Parser(("() ",), _parse_ucx),
    Parser(("@ ", "*** SIG", "*** Signal"), _parse_glog),
)
