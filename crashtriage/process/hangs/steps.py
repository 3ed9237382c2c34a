"""What one thread waits for, and who could end that wait."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile

from crashtriage.memory import python_threads
from crashtriage.memory.protocols import Unreadable
from crashtriage.model.crash import Thread
from crashtriage.model.hang import Awaited, Wait
from crashtriage.process.hangs import files, locks
from crashtriage.process.hangs.subjects import Subject
from crashtriage.process.hangs.system_calls import CallKind, SystemCall
from crashtriage.process.launch import procfs
from crashtriage.rules.waits import WaitRule, wait_rules
from crashtriage.signature.names import normalise
from crashtriage.signature.stackless import is_installed

_P_PID = 1
_ON_FILES = (CallKind.READ, CallKind.WRITE, CallKind.POLL, CallKind.FLOCK, CallKind.FCNTL)
_LOCK_PATH = re.compile(r"(?i).*(\block|_lock|\.lck)(file)?")  # build/lock, model.onnx.lock


@dataclass(eq=False)
class Step:
    subject: Subject
    thread: int
    wait: Wait  # with nothing awaited, the thread runs
    processes: list[int] = field(default_factory=list)  # that it waits for
    gives_up: bool = True  # it has a time limit, or polls


def step_of(subject: Subject, thread: int) -> Step:
    call, stack = subject.activity(thread).steady_call, subject.stack(thread)
    step = Step(subject, thread, Wait())
    if subject.is_stopped:
        step.wait = Wait(Awaited.CONTINUE)
        return step
    if call:
        _read_system_call(step, call, stack)
    if step.wait.awaited in (Awaited.MUTEX, Awaited.RWLOCK, Awaited.GIL):
        return step
    for rule in wait_rules():
        name = _match(rule, stack) if call or rule.spins else None
        if name is not None:
            _apply(step, rule, name)
            return step
    if step.wait.awaited is Awaited.SLEEP and subject.activity(thread).wakings:
        _look_for_lock_file(step)
    return step


def _read_system_call(step: Step, call: SystemCall, stack: Thread) -> None:
    subject = step.subject
    if call.kind is CallKind.FUTEX:
        step.wait = locks.futex_wait(subject, step.thread, call, stack.frames)
        step.gives_up = locks.is_timed(call) and step.wait.awaited is not Awaited.GIL
    elif call.kind in (CallKind.WAIT, CallKind.WAIT_ID):
        step.wait, step.processes, step.gives_up = Wait(Awaited.CHILD), _awaited_children(subject, call), False
    elif step.thread in subject.uninterruptible:
        step.wait = Wait(Awaited.DEVICE)
    elif call.kind in _ON_FILES:
        step.wait, step.processes = files.file_wait(subject.pid, call, subject.picture.state.space)
        step.gives_up = call.kind is CallKind.POLL
    elif call.kind is CallKind.OPEN_AT:
        step.wait = files.opening_wait(subject.pid, call, subject.picture.state.space)
    else:
        step.wait = Wait(Awaited.SLEEP if call.kind is CallKind.SLEEP else Awaited.EVENTS)


def _awaited_children(subject: Subject, call: SystemCall) -> list[int]:
    wanted = call.arguments[0]
    if call.kind is CallKind.WAIT_ID:
        wanted = call.arguments[1] if wanted == _P_PID else 0
    children = procfs.children(subject.pid)
    return [child for child in children if procfs.inner_id(child) == wanted] or children


def _match(rule: WaitRule, stack: Thread) -> str | None:
    """The name that the outermost matching call gives to what is awaited, which may be empty."""
    python = [f"{frame.file}:{frame.function}" for frame in takewhile(is_installed, stack.python_frames)]
    above_python = takewhile(lambda frame: "PyEval_EvalFrame" not in (frame.function or ""), stack.frames)
    native = [normalise(frame.function).base for frame in above_python if frame.function]
    for patterns, names in ((rule.python_functions, python), (rule.functions, native)):
        for name in reversed(names):
            if found := next(filter(None, (re.fullmatch(pattern, name) for pattern in patterns)), None):
                return found[1] if found.groups() else ""
    return None


def _apply(step: Step, rule: WaitRule, name: str) -> None:
    subject = step.subject
    calls = subject.picture.calls[step.thread]
    if rule.paths:
        for call in calls[: len(subject.stack(step.thread).python_frames)]:
            for path in rule.paths:
                with suppress(Unreadable):
                    step.wait, step.processes = files.lock_file_wait(subject.pid, python_threads.text_at(call, path))
                    return
        return
    step.wait = Wait(rule.awaited, name or None)
    if rule.awaited is Awaited.CHILD:
        step.processes = step.processes or procfs.children(subject.pid)
    elif rule.awaited is Awaited.THREAD:
        step.wait.holder = subject.outer_id(python_threads.joined_thread(calls) or 0)


def _look_for_lock_file(step: Step) -> None:
    """A loop of the user's own that polls, with the path of an existing lock file at hand."""
    subject = step.subject
    for call in subject.picture.calls[step.thread][:1]:
        for text in python_threads.texts_at_hand(call):
            if _LOCK_PATH.fullmatch(text) and os.path.isfile(os.path.join(subject.directory or "/", text)):
                step.wait, step.processes = files.lock_file_wait(subject.pid, text)
                return
