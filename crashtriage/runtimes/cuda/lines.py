"""GPU faults in text. `crashtriage/text/hooks.py` describes these names."""

from crashtriage.model.crash import Crash, GpuFault
from crashtriage.model.enums import Kind, Origin
from crashtriage.runtimes.cuda import debugger_lines, error_lines, sanitizer_lines
from crashtriage.runtimes.cuda.faults import add_fault
from crashtriage.runtimes.cuda.gathering import gather
from crashtriage.text.hooks import Surroundings
from crashtriage.text.traces.scan import find_passages

__all__ = ["LINE_PARSERS", "STACK_PARSERS", "amend", "gather"]

STACK_PARSERS = (*debugger_lines.PARSERS, sanitizer_lines.PARSER)
LINE_PARSERS = error_lines.PARSERS
_LAST_LINES = 1000  # the driver prints a line for each multiprocessor while it dumps
_LAST_WORDS = 5
_WATCHDOG_DEPTH = 5


def amend(crash: Crash, around: Surroundings) -> None:
    """A process that was caught as it died may have printed its GPU fault just before."""
    if crash.gpu is None and crash.exception is None and _is_the_watchdogs_check(crash):
        crash.kind, crash.gpu = Kind.CRASH, GpuFault()
    if crash.origin == Origin.TEXT or crash.kind != Kind.CRASH or not (crash.gpu or crash.signal == "SIGABRT"):
        return
    lines = [line for line in around.lines[-_LAST_LINES:] if line]
    faults = [passage for passage in find_passages(lines) if passage.crash.gpu]
    if not faults:
        return
    printed = faults[-1].crash
    if crash.gpu or (len(lines) - faults[-1].end <= _LAST_WORDS and not _has_another_reason(crash, printed)):
        if not (crash.gpu and crash.exception):
            crash.exception = printed.exception
        add_fault(crash, printed)


def _has_another_reason(crash: Crash, printed: Crash) -> bool:
    """Other processes share the output. In memory, an exception may have only the start of its printed message."""
    if crash.exception is None:
        return crash.abort_message is not None
    return printed.exception is None or printed.exception.type != crash.exception.type


def _is_the_watchdogs_check(crash: Crash) -> bool:
    """It only asks whether earlier work has ended, so its frames show a GPU's fault even if the message was cut."""
    names = " ".join(frame.function or "" for frame in crash.frames[:_WATCHDOG_DEPTH])
    return "c10_cuda_check_implementation" in names and "finishedGPUExecutionInternal" in names
