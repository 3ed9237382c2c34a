"""What the system logs: coredumpctl, the kernel and Android's tombstones."""

from crashtriage.model.crash import Crash, Process, Thread
from crashtriage.model.enums import Kind
from crashtriage.text.patterns import lazy
from crashtriage.text.traces.passage import (
    Parser,
    Passage,
    Trust,
    crash_on_threads,
    fault_at,
    frame,
    hexadecimal,
    numbered_run,
    passage_of_rows,
    run_of,
    signal_named,
)

_THREAD = lazy(r"\s*Stack trace of thread (\d{1,10}):")
_COREDUMP_FRAME = lazy(r"\s*#(?P<number>\d{1,5}) +(0x[0-9a-f]+) (?!in )(.+) \(([^()]+?)(?: \+ (0x[0-9a-f]+))?\)$")
_COREDUMP_SIGNAL = lazy(r"\s*Signal: (\d+) \([A-Z]+\)")
_KERNEL = lazy(
    r"(\S{1,40})\[(\d{1,10})\]:? (?:segfault at ([0-9a-f]+)|(general protection|trap invalid opcode|trap divide error))"
)
_KERNEL_SIGNALS = {"trap invalid opcode": "SIGILL", "trap divide error": "SIGFPE"}
_KERNEL_MODULE = lazy(r" in ([^\s\[]+)\[")
_OUT_OF_MEMORY = lazy(r"[Oo]ut of memory: Kill(?:ed)? process (\d{1,10}) \(([^()]*)\)")
# Slurm, Kubernetes and Ray.
_SCHEDULERS_KILL = lazy(
    r"Detected \d+ oom[-_]kill event|Reason: +OOMKilled|killed due to the node running low on memory"
)
_TOMBSTONE = lazy(r"\s*#(?P<number>\d{2,3}) pc ([0-9a-f]+) +(\S+)(?: \((?!BuildId|offset)(.*)\+\d+\))?")


def _parse_coredumpctl(lines: list[str], start: int) -> Passage | None:
    threads: list[Thread] = []
    end = start
    while heading := next(run_of(lines, end, _THREAD, patience=2 if threads else 0), None):
        rows = numbered_run(lines, heading[0] + 1, _COREDUMP_FRAME, patience=0)
        frames = [frame(match[3], match[4].replace("n/a", ""), match[2], hexadecimal(match[5])) for _, match in rows]
        threads.append(Thread(int(heading[1][1]), frames=frames))
        end = rows[-1][0] + 1 if rows else heading[0] + 1
    return Passage(start, end, crash_on_threads(threads, threads[0]), Trust.DEBUGGER) if threads else None


def _parse_coredump_signal(lines: list[str], start: int) -> Passage | None:
    match = _COREDUMP_SIGNAL.match(lines[start])
    return Passage(start, start + 1, Crash(Kind.CRASH, signal=signal_named(match[1]))) if match else None


def _parse_kernel(lines: list[str], start: int) -> Passage | None:
    line = lines[start][:1000]
    if killed := _OUT_OF_MEMORY.search(line):
        crash = Crash(
            Kind.KILLED, signal="SIGKILL", process=Process(int(killed[1]), killed[2]), out_of_memory=line.strip()
        )
    elif _SCHEDULERS_KILL.search(line):
        crash = Crash(Kind.KILLED, signal="SIGKILL", out_of_memory=line.strip())
    elif match := _KERNEL.search(line):
        crash = Crash(
            Kind.CRASH, signal=_KERNEL_SIGNALS.get(match[4], "SIGSEGV"), process=Process(int(match[2]), match[1])
        )
        crash.fault = fault_at(match[3])
        crash.fault.module = module[1] if (module := _KERNEL_MODULE.search(line)) else None
    else:
        return None
    return Passage(start, start + 1, crash)


def _parse_tombstone(lines: list[str], start: int) -> Passage | None:
    rows = numbered_run(lines, start, _TOMBSTONE, patience=0)
    frames = [frame(match[4], match[3], None, hexadecimal(match[2])) for _, match in rows]
    return passage_of_rows(start, rows, Crash(Kind.CRASH, frames=frames), Trust.DEBUGGER)


PARSERS = (
    Parser(("Stack trace of thread",), _parse_coredumpctl),
    Parser(("Signal: ",), _parse_coredump_signal),
    Parser(
        (
            "segfault at ",
            "general protection",
            " trap ",
            "ut of memory: Kill",
            " oom",
            "OOMKilled",
            "running low on memory",
        ),
        _parse_kernel,
    ),
    Parser((" pc 0",), _parse_tombstone),
)
