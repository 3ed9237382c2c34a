"""How shells, launchers and schedulers say that a process died."""

import re

from crashtriage.model.crash import Crash, Process
from crashtriage.model.enums import FaultCategory, Kind
from crashtriage.text.patterns import first_match, lazy
from crashtriage.text.traces.passage import FATAL_SIGNALS, SIGNAL_WORDS, Parser, Passage, signal_named

# run.sh: line 3: 4242 Segmentation fault      (core dumped) python export.py
_SHELL = lazy(
    rf"^(?:.*(?:line \d+: +\d+ |task \d+: |\*\*\* \[.*\] |\[\d+\][+-]? +(?:\d+ )?|sh: )|\s*)({SIGNAL_WORDS})"
    r"(?:: \d+)?(?: *[(\uff08][^()]{1,30}[)\uff09](?: +\S.*)?| {2,}\S.*|(?<=[a-z]) +[./]\S+.*)?$",
    re.IGNORECASE,
)
_CORE_DUMPED = lazy(rf"({SIGNAL_WORDS}) *\(core dumped\)\.?$", re.IGNORECASE)
_LAUNCHER = lazy(
    r"(?:terminated (?:with|by)|exited on|interrupted by|killed by|died with|exited due to|Fatal|failed with"
    rf"|crashed with) (?:signal:? |<Signals\.)(SIG[A-Z]+|\d+|{SIGNAL_WORDS})|exitcode *[:=] ?-(\d+)"
    r"|Signal (\d+) \(SIG\w+\) received by PID|^(SIG[A-Z]+)(?:: [a-z ]+$|\(\d)|^# +(SIG[A-Z]+) \(0x\w+\) at pc="
    r"|EXIT STRING: [a-z ]{1,40}\(signal (\d+)\)"
    r"|(?:exit(?:ed with)?(?: exit)? (?:code|status)|return ?code)(?::| of| =)? \(?(-\d+|1[34]\d|322122\d{4})\b",
    re.IGNORECASE,
)
_WINDOWS_STATUS = {0xC0000005: "SIGSEGV", 0xC00000FD: "SIGSEGV", 0xC000001D: "SIGILL", 0xC0000094: "SIGFPE"}
_WINDOWS_STATUS |= {0xC0000409: "SIGABRT", 0xC0000374: "SIGABRT"}
_RANK = lazy(r"\s*rank +: (\d{1,9})|.*local_rank: (\d{1,9})|.*process (?:rank )?(\d{1,9}) (?:terminated|with PID)")
_PID = lazy(r"\(pid: (\d{1,10})\)|by PID (\d{1,10})")
_PROSE = lazy(
    r"\b(SIG(?:SEGV|ABRT|BUS|ILL|FPE)|seg[ -]?fault|segmentation fault|illegal instruction|bus error"
    r"|aborted(?= \(core))|signal (11|6)\b",
    re.IGNORECASE,
)
# Looking for these first is ten times quicker than the pattern, and most texts have none.
_PROSE_HINTS = (
    "seg", "sigabrt", "sigbus", "sigill", "sigfpe", "illegal instruction", "bus error", "aborted", "signal 11",
    "signal 6",
)  # fmt: skip
_ABORTS = lazy(r"(?:_*GI)?_*(?:abort|assert_fail)(?:\(\)|@.*)?")
_LINE_REACH, _PROSE_REACH, _ABORT_REACH = 400, 100_000, 10


def signal_of_status(status: int) -> str | None:
    """From an exit status: 139, -11, or one of Windows' such as -1073741819."""
    if abs(status) > 255:
        return _WINDOWS_STATUS.get(status & 0xFFFFFFFF)
    return signal_named(str(abs(status) % 128))


def _parse(lines: list[str], start: int) -> Passage | None:
    line = lines[start][-_LINE_REACH:]
    by_shell = first_match((_SHELL, _CORE_DUMPED), line)
    match = by_shell or _LAUNCHER.search(line)
    if match is None:
        return None
    word = match[match.lastindex or 1]
    name = signal_of_status(int(word)) if word.lstrip("-").isdecimal() else signal_named(word)
    # A bare lower-case word is more likely a person's or a program's than a shell's.
    if name not in FATAL_SIGNALS or (line.strip() == word and (word.islower() or word in ("Abort", "Segfault"))):
        return None
    if name == "SIGKILL" and _is_a_bystander(lines, start):
        return None
    crash = Crash(Kind.KILLED if name == "SIGKILL" else Kind.CRASH, signal=name)
    if not by_shell:
        crash.process = _process(line, lines[max(start - 3, 0) : start])
    return Passage(start, start + 1, crash, epilogue=True)


def _is_a_bystander(lines: list[str], index: int) -> bool:
    """torchrun kills the ranks that are left, and lists them above the one that failed."""
    is_listed = lines[index].lstrip().startswith(("exitcode ", "traceback "))
    return is_listed and any("Root Cause (first" in line for line in lines[index : index + _LINE_REACH])


def _process(line: str, above: list[str]) -> Process:
    process = Process()
    if pid := _PID.search(line):
        process.pid = int(pid[pid.lastindex or 1])
    for nearby in (line, *reversed(above)):
        if rank := _RANK.match(nearby[:_LINE_REACH]):
            process.rank = int(rank[rank.lastindex or 1])
            break
    return process


def add_signal_from_frames(crash: Crash) -> None:
    """A paste often starts below the line that names the signal."""
    if crash.kind != Kind.CRASH or not crash.frames:
        return
    top = crash.frames[0]
    if top.address == 0 and top.function is None and crash.signal in (None, "SIGSEGV"):
        crash.signal, crash.fault.address, crash.fault.category = "SIGSEGV", 0, FaultCategory.WILD_JUMP
    elif crash.signal is None and any(_ABORTS.fullmatch(frame.function or "") for frame in crash.frames[:_ABORT_REACH]):
        crash.signal = "SIGABRT"


def signal_in_prose(text: str) -> str | None:
    """What the reporter says happened. It counts only beside machine-printed evidence."""
    if len(text) > 2 * _PROSE_REACH:
        text = f"{text[:_PROSE_REACH]}\n{text[-_PROSE_REACH:]}"
    lowered = text.lower()
    if not any(hint in lowered for hint in _PROSE_HINTS):
        return None
    match = _PROSE.search(text)
    return signal_named(re.sub("(?i)seg[ -]?fault", "segfault", match[1] or match[2])) if match else None


PARSER = Parser(
    (
        "egmentation", "Abort", "abort", "Bus error", "bus error", "llegal ", "point exception", "Killed", " killed",
        "core dumped", "signal ", "signal:", "Signal ", "Signal:", "<Signals.", "exitcode", "exit code", "exit status",
        "with code", "return code", "returncode", "Exit Code", "\nSIG", " at pc=",
        "Trace/", "trace trap", "段错误", "已放弃", "Speicherzugriffsfehler",
    ),
    _parse,
)  # fmt: skip
