"""A hang is signed by what stays the same from one run to the next, whichever thread came first or was running."""

import os

from crashtriage.model.crash import Crash, PythonFrame
from crashtriage.model.enums import Kind
from crashtriage.model.hang import LOCKS, Awaited, Hang, HangKind, Wait
from crashtriage.rules.runtime import FrameAction
from crashtriage.runtimes.hangs.native_place import is_in_native_code
from crashtriage.runtimes.hangs.words import state_of
from crashtriage.signature.evidence import NATIVE_FRAMES, PYTHON_FRAMES, Evidence, Scheme
from crashtriage.signature.frames import rate_frames
from crashtriage.signature.stack import StackReading
from crashtriage.signature.stackless import all_evidence, is_installed

_CYCLE = Scheme(b"the deadlock's cycle", "the deadlocked functions and their locks", ": deadlock in ")
_LOOP = Scheme(b"the shared Python frames", "the Python frames that all samples share")
_WAIT = Scheme(b"the wait", "what it waits for, and where")
_HEALTHY = Scheme(b"", "it is not hung")
_PLUMBING = ("_call_impl", "_wrapped_call_impl")
# Every program that waits for these does so in the same library function.
_TOLD_APART_BY_CALLER = (Awaited.GPU, Awaited.COLLECTIVE, Awaited.CONDITION, Awaited.THREAD)


def evidence(crash: Crash, stack: StackReading) -> Evidence | None:
    hang = crash.hang
    if hang is None or not hang.waits:
        return None
    if hang.kind is HangKind.DEADLOCK:
        return _deadlock(hang)
    own = hang.waits[-1]
    if crash.kind is Kind.RUNNING:
        return Evidence(_HEALTHY, [], own.function or own.process or "unknown code", lead="Making progress")
    found = _waiting(crash, stack, own) if own.awaited else _running(crash, stack, own)
    if found and hang.kind is HangKind.PROGRESS:
        found.lead = "Timed out"
    elif found and hang.kind is HangKind.BUSY:
        found.lead = "Busy"
    elif found and own.pid != hang.waits[0].pid:
        found.lead = "Child process hangs"
    return found


def _deadlock(hang: Hang) -> Evidence:
    tokens = set(map(_part_in_deadlock, hang.waits))
    *others, last = sorted({wait.function or wait.process or "unknown code" for wait in hang.waits})
    return Evidence(_CYCLE, sorted(tokens), f"{', '.join(others)} and {last}" if others else last)


def _part_in_deadlock(wait: Wait) -> str:
    """A native function's file is left out, since only a debug build has it."""
    file = (wait.source or "").rpartition(":")[0]
    parts = [file if file.endswith(".py") else None, wait.function or wait.process, wait.awaited]
    return " ".join(filter(None, [*parts, wait.wants if wait.awaited in LOCKS else None]))


def _running(crash: Crash, stack: StackReading, own: Wait) -> Evidence | None:
    """An interpreter's loop runs everybody's code, so there the model's own function signs."""
    is_interpreted = any(top.action is FrameAction.LOOP for top in rate_frames(crash)[:1])
    if is_in_native_code(crash, stack) and not is_interpreted:
        return Evidence(NATIVE_FRAMES, stack.tokens, own.function or own.process or stack.tokens[0])
    frames = _up_to_the_user(crash.python_frames)
    if not frames:
        return Evidence(_LOOP, [*stack.functions, own.process or ""], own.function or "") if stack.functions else None
    tokens = [f"{os.path.basename(frame.file)}:{frame.function}" for frame in (frames[0], frames[-1])]
    if frames[-1].file in ("<string>", "<stdin>"):
        tokens += crash.process.arguments[1:]
    place = f"{frames[-1].function} ({os.path.basename(frames[-1].file)})"
    if is_interpreted:
        return Evidence(_LOOP, [*tokens, str(frames[-1].line)], f"the model that {place} runs")
    return Evidence(_LOOP, tokens, place)


def _waiting(crash: Crash, stack: StackReading, own: Wait) -> Evidence | None:
    title = f"{own.function or own.process}, {_waiting_for(own)}"
    frames = _up_to_the_user(crash.python_frames)
    if frames and own.awaited in _TOLD_APART_BY_CALLER and not own.is_own_code:
        caller = frames[-1]
        tokens = [str(own.awaited), own.wants or "", f"{os.path.basename(caller.file)}:{caller.function}:{caller.line}"]
        return Evidence(_WAIT, tokens, f"{caller.function}, {_waiting_for(own)}")
    if is_in_native_code(crash, stack):
        return Evidence(NATIVE_FRAMES, stack.tokens, title)
    by_python = next((found for found in all_evidence(crash) if found.scheme is PYTHON_FRAMES), None)
    if by_python:
        return Evidence(PYTHON_FRAMES, by_python.tokens, title)
    return Evidence(_WAIT, [str(own.awaited), own.process or "", own.function or ""], title)


def _waiting_for(wait: Wait) -> str:
    if wait.awaited is Awaited.COLLECTIVE and wait.wants:
        return f"waiting in {wait.wants}"
    return state_of(wait.awaited)


def _up_to_the_user(frames: list[PythonFrame]) -> list[PythonFrame]:
    frames = [frame for frame in frames if frame.function not in _PLUMBING]
    users = next((index for index, frame in enumerate(frames) if not is_installed(frame)), 0)
    return frames[: users + 1]
