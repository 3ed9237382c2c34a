"""One GPU fault makes every later call fail. Gather it and all that echo it into one passage."""

from crashtriage.model.crash import Crash, GpuFault
from crashtriage.model.enums import GpuError, Kind
from crashtriage.runtimes.cuda.errors import late_error_in
from crashtriage.runtimes.cuda.faults import add_fault, is_located, set_bystander_aside
from crashtriage.signature.stackless import failure_text
from crashtriage.text.merge import fill_gaps
from crashtriage.text.traces.passage import Passage

_NEARBY = 40  # lines


def gather(passages: list[Passage], lines: list[str]) -> list[Passage]:
    kept: list[Passage] = []
    by_place: dict[object, Passage] = {}
    last: Passage | None = None
    for passage in passages:
        _mark_late_error(passage.crash)
        place = _place(passage.crash)
        fault = by_place.get(place) or (last if last and _belongs(last, passage) else None)
        if fault:
            _absorb(fault, passage, may_grow=fault is last)
        else:
            if passage.crash.gpu:
                last = passage
                _take_enclosing(passage, kept)
            kept.append(passage)
        if place:
            by_place[place] = fault or passage
    return kept


def _mark_late_error(crash: Crash) -> None:
    """Another parser found the exception or the failed check that carries it."""
    error = None if crash.gpu else late_error_in(failure_text(crash))
    if error:
        crash.kind, crash.gpu, crash.node = Kind.CRASH, GpuFault(error), None


def _place(crash: Crash) -> object:
    gpu = crash.gpu
    return (gpu.kernel or gpu.source, gpu.error is GpuError.ASSERT) if gpu and is_located(crash) else None


def _belongs(fault: Passage, passage: Passage) -> bool:
    known, new = fault.crash, passage.crash
    is_near = passage.start - fault.end <= _NEARBY
    if passage.is_aside or known.gpu is None:
        return False
    if new.gpu is None:
        return passage.start < fault.end or (is_near and _is_an_echo(passage))
    if is_located(known) and is_located(new):
        # An assertion's text and a tool's report name one fault differently.
        both_assert = known.gpu.error is new.gpu.error is GpuError.ASSERT
        return is_near and both_assert and (known.assertion is None) != (new.assertion is None)
    if known.process.name and new.process.name and known.process.name != new.process.name:
        return False
    errors = {known.gpu.error, new.gpu.error} - {GpuError.LAUNCH_FAILURE, GpuError.TRAP}
    return is_near or len(errors) < 2


def _is_an_echo(passage: Passage) -> bool:
    """Libraries fail, abort and get killed after a GPU fault. A segfault with a stack is a crash of its own."""
    crash = passage.crash
    if passage.epilogue or crash.kind == Kind.EXCEPTION or crash.signal == "SIGABRT":
        return True
    return crash.signal is None and not crash.abort_message


def _take_enclosing(fault: Passage, earlier: list[Passage]) -> None:
    """An error's message may go on for several lines before it names the GPU's error."""
    if not earlier or earlier[-1].crash.gpu or earlier[-1].is_aside or is_located(fault.crash):
        return
    before = earlier[-1]
    if before.end > fault.start or (before.crash.exception and fault.start - before.end < 3):
        fault.start = before.start
        _absorb(fault, earlier.pop(), may_grow=True)


def _absorb(fault: Passage, passage: Passage, may_grow: bool) -> None:
    known, new = fault.crash, passage.crash
    if may_grow:
        fault.end = max(fault.end, passage.end)
    if new.gpu:
        add_fault(known, new)
    if known.exception is None or (new.gpu and new.exception and _says_more(new, known)):
        known.exception = new.exception
    if not is_located(known):
        known.frames = known.frames or new.frames
    if new.signal != "SIGKILL":
        known.signal = known.signal or new.signal
    if not (known.other_threads or (passage.epilogue and not new.gpu)):
        known.python_frames = known.python_frames or new.python_frames
        set_bystander_aside(known)
    fill_gaps(known.process, new.process)


def _says_more(new: Crash, known: Crash) -> bool:
    """The same words, but parsed into a type and a message."""
    if new.exception is None or known.exception is None or known.exception.type:
        return False
    return (new.exception.message or "").partition("\n")[0] in (known.exception.message or "")
