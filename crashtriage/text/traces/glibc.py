"""backtrace_symbols() lines, as glibc, OpenMPI and many crash handlers print them."""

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
    hexadecimal,
    mark_handler,
    near,
    passage_of_rows,
    run_of,
    signal_named,
)

SYMBOL_LINE = lazy(
    r"\s*(?:E +)?(?:\[bt\] )?(?:[\[(#] ?(?P<number>\d{1,4})[\])]?:? +|\d{1,4}:? +)?(?P<path>[^\s(\[]+) ?"
    r"(?:\((?P<symbol>.*?)(?:\+(?P<offset>0x[0-9a-f]+|0))?\))? ?\[(?P<address>0x[0-9a-f]+)\]$"
)
_MPI_SIGNAL = lazy(r"\s*Signal: .{0,40}\((\d+)\)")
_MPI_ADDRESS = lazy(r"\s*Failing at address: (0x[0-9a-f]+|\(nil\))")
_MPI_SENT = lazy(r"\s*Signal code: .{0,40}\(-\d+\)")


def glibc_frame(match: re.Match[str]) -> Frame:
    offset = hexadecimal(match["offset"])
    if match["symbol"]:
        return near(frame(match["symbol"], match["path"], match["address"]), offset or 0)
    return frame(None, match["path"], match["address"], offset)


def _parse_symbols(lines: list[str], start: int) -> Passage | None:
    if not lines[start].endswith("]") or not SYMBOL_LINE.match(lines[start]):
        return None
    rows = list(run_of(lines, start, SYMBOL_LINE, patience=1))
    frames = [glibc_frame(match) for _, match in rows]
    if len(rows) < 2:
        return None
    if int(rows[0][1]["number"] or 0) > int(rows[-1][1]["number"] or 0):
        # dmlc's libraries print where they threw, in a Python traceback's order.
        return passage_of_rows(start, rows, Crash(Kind.EXCEPTION, frames=frames[::-1]), Trust.THROW_SITE)
    if "[bt] (" in lines[start] and "LogMessageFatal" in " ".join(lines[start : start + 2]):
        return passage_of_rows(start, rows, Crash(Kind.EXCEPTION, frames=frames), Trust.THROW_SITE)
    if "= Backtrace:" not in lines[max(start - 1, 0)]:  # malloc prints its own, with no handler
        mark_handler(frames)
    return passage_of_rows(start, rows, Crash(Kind.CRASH, frames=frames), Trust.HANDLER)


def _parse_openmpi(lines: list[str], start: int) -> Passage | None:
    number = _MPI_SIGNAL.match(lines[start])
    if number is None:
        return None
    details = lines[start + 1 : start + 3]
    address = next(filter(None, map(_MPI_ADDRESS.match, details)), None)
    sent = any(map(_MPI_SENT.match, details))  # then the "address" is the sender's pid
    fault = fault_at(address[1] if address and not sent else None)
    return Passage(start, start + 1, Crash(Kind.CRASH, signal=signal_named(number[1]), fault=fault))


PARSERS = (Parser(("[0x",), _parse_symbols), Parser(("Signal: ",), _parse_openmpi))
