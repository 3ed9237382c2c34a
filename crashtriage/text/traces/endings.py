"""How shells, launchers and schedulers say that a process died."""

import re

from crashtriage.model.crash import Crash, Process
from crashtriage.model.enums import Kind
from crashtriage.text.traces.passage import FATAL_SIGNALS, SIGNAL_WORDS, Parser, Passage, signal_named

_SHELL = re.compile(
    rf"(?:.*(?:line \d+: +\d+ |task \d+: |\*\*\* \[.*\] |\[\d+\][+-]? +(?:\d+ )?|sh: )|\s*)({SIGNAL_WORDS})"
    r"(?:: \d+)?(?: *[(\uff08][^()]{1,30}[)\uff09](?: +\S.*)?| {2,}\S.*|(?<=[a-z]) +[./]\S+.*)?$",
    re.IGNORECASE,
)
_CORE_DUMPED = re.compile(rf"({SIGNAL_WORDS}) *\(core dumped\)$", re.IGNORECASE)
_LAUNCHER = re.compile(
    r"(?:terminated (?:with|by)|exited on|interrupted by|killed by|died with|exited due to) (?:signal:? |<Signals\.)"
    rf"(SIG[A-Z]+|\d+|{SIGNAL_WORDS})|exitcode *: -(\d+)|Signal (\d+) \(SIG\w+\) received by PID"
    r"|(?:exit(?:ed with)?(?: exit)? (?:code|status)|return code):? \(?(-\d+|1[34]\d)\b",
    re.IGNORECASE,
)
_RANK = re.compile(
    r"\s*rank +: (\d{1,9})|.*local_rank: (\d{1,9})|.*process (?:rank )?(\d{1,9}) (?:terminated|with PID)"
)
_PID = re.compile(r"\(pid: (\d{1,10})\)|by PID (\d{1,10})")
_PROSE = re.compile(
    r"\b(SIG(?:SEGV|ABRT|BUS|ILL|FPE)|seg[ -]?fault|segmentation fault|illegal instruction|bus error"
    r"|aborted(?= \(core))|signal (11|6)\b",
    re.IGNORECASE,
)


def _parse(lines: list[str], start: int) -> Passage | None:
    line = lines[start][-400:]
    match = _SHELL.match(line) or _CORE_DUMPED.search(line) or _LAUNCHER.search(line)
    if match is None:
        return None
    word = match[match.lastindex or 1].lstrip("-")
    name = signal_named(str(int(word) % 128) if word.isdecimal() else word)
    # A bare lower-case word is more likely a person's or a program's than a shell's.
    if name not in FATAL_SIGNALS or (line.strip() == word and (word.islower() or word in ("Abort", "Segfault"))):
        return None
    crash = Crash(Kind.KILLED if name == "SIGKILL" else Kind.CRASH, signal=name)
    if match.re is _LAUNCHER:
        nearby = [line] if "local_rank" in line else [line, *reversed(lines[max(start - 3, 0) : start])]
        rank = next(filter(None, (_RANK.match(other[:400]) for other in nearby)), None)
        pid = _PID.search(line)
        crash.process = Process(
            int(pid[pid.lastindex or 1]) if pid else None, rank=int(rank[rank.lastindex or 1]) if rank else None
        )
    return Passage(start, start + 1, crash, epilogue=True)


def signal_in_prose(text: str) -> str | None:
    """What the reporter says happened. It counts only beside machine-printed evidence."""
    match = _PROSE.search(text[:100_000]) or _PROSE.search(text[-100_000:])
    return signal_named(re.sub("(?i)seg[ -]?fault", "segfault", match[1] or match[2])) if match else None


PARSER = Parser(
    (
        "egmentation", "Abort", "abort", "Bus error", "bus error", "llegal ", "point exception", "Killed", " killed",
        "core dumped", "signal", "Signal", "exitcode", "exit code", "exit status", "with code", "return code",
        "Exit Code", "段错误", "已放弃", "Speicherzugriffsfehler",
    ),
    _parse,
)  # fmt: skip
