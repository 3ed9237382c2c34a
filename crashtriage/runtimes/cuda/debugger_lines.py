"""What cuda-gdb prints at a fault, and the `coredump:` lines that the driver prints while it writes a GPU core."""

from crashtriage.model.crash import Crash, Frame
from crashtriage.model.enums import Kind
from crashtriage.runtimes.cuda.errors import error_of, signal_numbered, signal_of
from crashtriage.runtimes.cuda.faults import fault_in, point_at
from crashtriage.text.patterns import lazy
from crashtriage.text.traces.gdb_frames import FRAME_START, read_frame
from crashtriage.text.traces.passage import Parser, Passage, Trust, frame, run_of

_EXCEPTION = lazy(r"\s*CUDA Exception: (.{1,60})")
_SIGNAL = lazy(r"signal (CUDA_EXCEPTION_\d+|SIGTRAP),")
_FOCUS = lazy(r"\s*\[(?:Current focus set to|Switching focus to) CUDA kernel")
# The exception was triggered at PC 0x7f3d677a0090  row_sums(float*)  (row_sums.cu:6), or (a.cu:6 in f inlined from ...)
_TRIGGERED = lazy(r"\s*The exception was triggered at PC 0x[0-9a-f]+ *(.*)")
_PLACE = lazy(r"\(([^\s():]+):(\d{1,9})(?: in \S+ inlined from \S+)?\)$")
_INLINED = lazy(r" in \S+ inlined from \S+$")
_KERNEL_MARK = "<<<"
_STOP_FRAME = lazy(r"\s*(?:0x[0-9a-f]+ in |[\w:~]+(?:<| ?\()|void )")
_PATIENCE, _MOST_WRAPPED = 8, 40  # lines

_DUMP_EXCEPTION = lazy(r"coredump: Detected an exception of type CUDBG_EXCEPTION_\w+ \((\d{1,4})\)")
_DUMP_LINE = lazy(r".{0,200}?coredump: +(?:#(\d+)\s+(0x[0-9a-f]+)\s+(\S.*)|- |Stack trace|SM \d)")


class _Session:
    """One stop of cuda-gdb on the GPU, with the backtraces that follow it."""

    def __init__(self) -> None:
        self.signal: str | None = None
        self.is_on_gpu = False
        self.triggered: str | None = None
        self.frames: list[Frame] = []
        self.is_complete = False  # the last frame is the kernel

    @property
    def has_faulted(self) -> bool:
        """As opposed to stopping at a breakpoint."""
        return self.signal is not None or self.triggered is not None

    def take(self, lines: list[str], index: int) -> int | None:
        """The index of the next line to read, or None if this one says nothing of the stop."""
        line = lines[index]
        if _FOCUS.match(line):
            self.is_on_gpu = True
        elif named := _EXCEPTION.match(line):
            self.signal, self.is_on_gpu = signal_of(named[1]), True
            self.triggered = self.triggered or ""
        elif stop := _SIGNAL.search(line, 0, 200):
            self.signal, self.is_on_gpu = stop[1], self.is_on_gpu or stop[1] != "SIGTRAP"
        elif line == "Assertion failed.":
            self.signal = signal_of("Warp Assert")
        elif triggered := _TRIGGERED.match(line):
            self.triggered, self.is_on_gpu = triggered[1], True
        else:
            return self._take_frame(lines, index) if self.is_on_gpu else None
        return index + 1

    def _take_frame(self, lines: list[str], index: int) -> int | None:
        line = lines[index]
        numbered = FRAME_START.match(line)
        if not numbered and (self.frames or not _STOP_FRAME.match(line)):
            return None
        wrapped = [_INLINED.sub("", part) for part in lines[index : index + _MOST_WRAPPED]]
        found, length = read_frame(wrapped, 0, wrapped[0][numbered.end() if numbered else 0 :].strip())
        if found is None:
            return None
        after = index + length
        is_kernel = any(_KERNEL_MARK in part for part in lines[index:after])
        if not numbered or int(numbered[1]) == 0:
            if self.is_complete and not is_kernel and found.function != self.frames[0].function:
                return None  # a backtrace of the CPU
            self.frames = []
        elif self.is_complete:
            return after
        self.frames.append(found)
        self.is_complete = is_kernel
        return after

    def starts_anew(self, line: str) -> bool:
        return bool(self.frames) and bool(_EXCEPTION.match(line) or " signal " in line or "Opening GPU core" in line)

    def located_frames(self) -> list[Frame]:
        place = _PLACE.search(self.triggered or "")
        function = _PLACE.sub("", self.triggered or "").strip(" .")
        frames = self.frames or ([frame(function)] if function or place else [])
        if place:
            point_at(frames, place[1], int(place[2]))
        return frames


def _parse_session(lines: list[str], start: int) -> Passage | None:
    session, index, end = _Session(), start, start
    while index < len(lines) and index - end <= _PATIENCE and not session.starts_anew(lines[index]):
        after = session.take(lines, index)
        if after is None and index == start:
            return None
        end, index = after or end, after or index + 1
    if not (session.is_on_gpu and session.has_faulted):
        return Passage(start, end, Crash(Kind.INCOMPLETE))
    crash = fault_in(error_of(session.signal), session.located_frames(), session.signal)
    return Passage(start, end, crash, Trust.DEBUGGER)


def _parse_dump(lines: list[str], start: int) -> Passage | None:
    detected = _DUMP_EXCEPTION.search(lines[start])
    if detected is None:
        return None
    rows = list(run_of(lines, start + 1, _DUMP_LINE, patience=1))
    frames = [frame(row[3], None, row[2]) for _, row in rows if row[1]]
    signal = signal_numbered(int(detected[1]))
    crash = fault_in(error_of(signal), _outermost_last(frames), signal)
    return Passage(start, rows[-1][0] + 1 if rows else start + 1, crash, Trust.DEBUGGER)


def _outermost_last(frames: list[Frame]) -> list[Frame]:
    """The driver lists an inlined function after its caller, whose address is then that of the call, and lower."""
    if len(frames) < 2:
        return frames
    caller, callee = frames[-2:]
    distance = (callee.address or 0) - (caller.address or 0)
    return [*frames[:-2], callee, caller] if caller.function != callee.function and 0 < distance < 1 << 16 else frames


PARSERS = (
    Parser(
        ("CUDA Exception: ", "signal CUDA_EXCEPTION_", "focus set to CUDA", "focus to CUDA", "triggered at PC"),
        _parse_session,
    ),
    Parser(("coredump: Detected an exception",), _parse_dump),
)
