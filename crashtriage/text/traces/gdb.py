"""A gdb or cuda-gdb session: the stop, then any number of backtraces of any threads."""

import re
from dataclasses import dataclass, field

from crashtriage.model.crash import SIGNAL_FRAME, Crash, Frame, Thread
from crashtriage.model.enums import Kind
from crashtriage.text.markers import log_level
from crashtriage.text.patterns import lazy
from crashtriage.text.traces.gdb_frames import FRAME_START, read_frame
from crashtriage.text.traces.passage import FATAL_SIGNALS, Parser, Passage, Trust, crash_on_threads, is_idle

_STOP = lazy(
    r'(?:Thread ([\d.]+) )?(?:"([^"]{0,40})" |Program )?(?:received|terminated with) signal (SIG[A-Z]+'
    r"|CUDA_EXCEPTION_\d+|\d+),"
)
_THREAD = lazy(r'\s*Thread ([\d.]+) \((?:.{0,40}?(?:LWP|process) (\d+))?[^"]{0,80}(?:"([^"]{0,40})")?.{0,4}:$')
_CURRENT = lazy(r"\[(?:Current thread is ([\d.]+)|Switching to Thread .{0,30}LWP (\d+))")
_NUMBERS = {"4": "SIGILL", "5": "SIGTRAP", "6": "SIGABRT", "7": "SIGBUS", "8": "SIGFPE", "11": "SIGSEGV"}
_PATIENCE = 400  # lines between frames: `bt full` prints long structures


@dataclass
class _Trace:
    thread: Thread
    number: str | None = None  # gdb's own, from a `Thread N` heading
    first_level: int = 0
    last_level: int = -1


@dataclass
class _Session:
    signal: str | None = None
    thread_number: str | None = None
    thread_id: int | None = None
    thread_name: str | None = None
    stop_frame: Frame | None = None
    traces: list[_Trace] = field(default_factory=list)
    tops: set[object] = field(default_factory=set)

    def add_frame(self, level: int, found: Frame) -> bool:
        """False if it starts a backtrace of some other crash."""
        trace = self.traces[-1] if self.traces else None
        if trace is None or level <= trace.last_level:
            if level == 0 and self.tops and self.tops.isdisjoint(_identities(found)):
                return False
            trace = _Trace(Thread())
            self.traces.append(trace)
        frames = trace.thread.frames
        if not frames:
            trace.first_level = level
            self.tops.update(_identities(found) if level == 0 else ())
        elif found.address is None and found.function != SIGNAL_FRAME and frames[-1].function != SIGNAL_FRAME:
            # gdb prints an address once, on the innermost of the functions that were inlined there.
            frames[-1].inlined, found.address = True, frames[-1].address
        frames.append(found)
        trace.last_level = level
        return True

    def crash(self) -> Crash:
        whole = [trace for trace in self.traces if trace.first_level == 0 and trace.thread.frames]
        headed = [trace for trace in whole if trace.number]
        # A lone frame from `frame N` or `up` is no backtrace, but a paste may have lost its first lines.
        plain = [trace for trace in whole if not trace.number] or ([] if headed or self.stop_frame else self.traces)
        own = [trace for trace in headed if self._is_current(trace, plain)][:1]
        chosen = max((trace.thread for trace in plain + own), key=lambda thread: len(thread.frames), default=None)
        if chosen is None and self.stop_frame:
            chosen = Thread(frames=[self.stop_frame])
        if chosen is None and not self.thread_number:
            # A core's first thread is the one that got the signal.
            chosen = next((trace.thread for trace in headed if trace.number == "1" and not is_idle(trace.thread)), None)
        others = [trace.thread for trace in headed if trace not in own]
        crash = crash_on_threads(others, chosen) if others or chosen else Crash(Kind.CRASH)
        crash.thread_id, crash.thread_name = crash.thread_id or self.thread_id, crash.thread_name or self.thread_name
        crash.missing_frames = next((trace.first_level for trace in self.traces if trace.thread is chosen), 0)
        if self.signal in FATAL_SIGNALS or (self.signal or "").startswith("CUDA"):
            crash.kind, crash.signal = Kind.KILLED if self.signal == "SIGKILL" else Kind.CRASH, self.signal
        elif self.signal:
            crash.kind = Kind.HANG
        return crash

    def _is_current(self, trace: _Trace, plain: list[_Trace]) -> bool:
        if self.thread_number or self.thread_id:
            return trace.number == self.thread_number or (
                self.thread_id is not None and trace.thread.id == self.thread_id
            )
        top = self.stop_frame or next((other.thread.frames[0] for other in plain if other.thread.frames), None)
        return top is not None and not _identities(top).isdisjoint(_identities(trace.thread.frames[0]))


def _identities(top: Frame) -> set[object]:
    """gdb leaves out the address of a frame that stopped at the start of a line."""
    identities: set[object] = {(top.address, top.function)}
    if top.file:
        identities.add((top.function, top.file, top.line))
    return identities


class _Reader:
    """Each `_read` method takes the line at `index` if it is of its kind, and then moves `end` past it."""

    def __init__(self, lines: list[str], start: int) -> None:
        self.session, self.end = _Session(), start
        self._lines, self._start = lines, start
        self._is_over = False

    def read(self) -> None:
        index = self._start
        while index < len(self._lines) and index - self.end <= _PATIENCE and not self._is_over:
            index = self._read_line(index)
            if self.end == self._start:
                return

    def _read_line(self, index: int) -> int:
        line, session = self._lines[index], self.session
        if numbered := FRAME_START.match(line):
            return self._read_frame(index, numbered)
        if " signal " in line and (stop := _STOP.search(line, 0, 2000)):
            self._read_stop(index, stop)
        elif "hread " in line[:30] and (heading := _THREAD.match(line)):
            session.traces.append(_Trace(Thread(int(heading[2]) if heading[2] else None, heading[3]), heading[1]))
            self.end = index + 1
        elif line.startswith("[") and (current := _CURRENT.match(line)):
            session.thread_number = session.thread_number or current[1]
            session.thread_id = int(current[2]) if current[2] else None
        elif session.signal and not session.traces and not session.stop_frame and index - self.end < 4 and "(" in line:
            session.stop_frame, _ = read_frame(self._lines, index, line.strip())
        elif self.end > self._start and line[:1] not in " \t" and log_level(line):
            self._is_over = True
        return index + 1

    def _read_frame(self, index: int, numbered: re.Match[str]) -> int:
        found, after = read_frame(self._lines, index, self._lines[index][numbered.end() :])
        if found and self.session.add_frame(int(numbered[1]), found):
            self.end = after
        elif found:
            self._is_over = True
        return after

    def _read_stop(self, index: int, stop: re.Match[str]) -> None:
        session, name = self.session, _NUMBERS.get(stop[3], stop[3])
        is_repeat = "terminated with" in stop[0] and session.signal == name and not session.traces
        if self.end > self._start and not is_repeat:
            self._is_over = True
            return
        session.signal, self.end = name, index + 1
        session.thread_number = stop[1] or session.thread_number
        session.thread_name = stop[2] or session.thread_name
        glued = stop.string[stop.end() :].partition(". ")[2]
        if glued.startswith("0x"):
            session.stop_frame, _ = read_frame(self._lines, index, glued)


def _parse(lines: list[str], start: int) -> Passage | None:
    reader = _Reader(lines, start)
    reader.read()
    if not reader.session.signal and not any(trace.thread.frames for trace in reader.session.traces):
        return None
    return Passage(start, reader.end, reader.session.crash(), Trust.DEBUGGER)


PARSER = Parser((" signal ", "\n#", " #", "\t#", "Thread "), _parse)
