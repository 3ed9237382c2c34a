"""Waits in words, for causes and for reports. Sentences are markdown, in lower case and with no full stop."""

from crashtriage.common.markup import code, counted
from crashtriage.diagnosis.ranks import Story, tell_story
from crashtriage.model.crash import Crash
from crashtriage.model.hang import LOCKS, Awaited, Wait

_NOUNS = {
    Awaited.GIL: "the GIL",
    Awaited.CONDITION: "a condition, an event or a queue",
    Awaited.THREAD: "a thread to end",
    Awaited.CHILD: "a child process",
    Awaited.TERMINAL: "the terminal",
    Awaited.GPU: "the GPU",
    Awaited.EVENTS: "input or a timer",
    Awaited.DEVICE: "a disk or a driver",
}
_STATES = {Awaited.SLEEP: "asleep", Awaited.CONTINUE: "stopped by a signal", None: "running"}
_MOST_TOLD = 6


def state_of(awaited: Awaited | None) -> str:
    """Without names, as in "waiting for a pipe"."""
    if awaited is None or awaited in _STATES:
        return _STATES[awaited]
    return f"waiting for {_noun(awaited)}"


def _noun(awaited: Awaited) -> str:
    return _NOUNS.get(awaited, f"a {awaited}")


def waits_in_words(waits: list[Wait]) -> list[str]:
    """One clause for each thread: what it holds, and what it wants."""
    is_one_process = len({wait.pid for wait in waits}) == 1
    clauses = []
    for wait in waits[-_MOST_TOLD:]:
        holds = f"holds {_held(wait.holds)} and " if wait.holds else ""
        clauses.append(f"{_who(wait, is_one_process, len(waits) > 1)} {holds}{_wants(wait)}")
    if len(waits) > _MOST_TOLD:
        clauses.insert(0, f"{counted(len(waits) - _MOST_TOLD, 'more thread')} before these")
    return clauses


def _held(name: str) -> str:
    return name if name == "the GIL" or name in map(_noun, Awaited) else code(name)


def _who(wait: Wait, is_one_process: bool, has_company: bool) -> str:
    name = code(wait.function or wait.process or "unknown code", 120)
    if wait.source:
        name += f" at {code(wait.source)}"
    if not is_one_process:
        return f"{name} (in {code(wait.process)}, pid {wait.pid})" if wait.function else f"{name} (pid {wait.pid})"
    if wait.thread_id != wait.pid:
        return f"{name} (thread {code(wait.thread_name) if wait.thread_name else wait.thread_id})"
    return f"{name} (main thread)" if has_company else name


def _wants(wait: Wait) -> str:
    awaited = wait.awaited
    if awaited is None or awaited in _STATES:
        return f"is {state_of(awaited)}"
    if awaited in (*LOCKS, Awaited.GIL):
        return f"wants {code(wait.wants) if wait.wants else _noun(awaited)}"
    if awaited in (Awaited.FILE_LOCK, Awaited.LOCK_FILE):
        path = f"the {awaited} {code(wait.wants)}" if wait.wants else _noun(awaited)
        return f"waits for {path}, which {_other_process(wait)} holds" if wait.holder else f"waits for {path}"
    if awaited is Awaited.PIPE:
        return _on_a_pipe(wait)
    if awaited is Awaited.COLLECTIVE and wait.wants:
        return f"waits in {code(wait.wants)}"
    return f"waits for {_noun(awaited)}"


def _on_a_pipe(wait: Wait) -> str:
    purposes = {"input": "for input from a pipe", "room": "for room in a full pipe"}
    purpose = purposes.get(wait.wants or "", f"for another process to open the pipe {code(wait.wants)}")
    return f"waits {purpose}, whose other end {_other_process(wait)} has" if wait.holder else f"waits {purpose}"


def _other_process(wait: Wait) -> str:
    if wait.holder == wait.pid:
        return "the same process"
    return f"{code(wait.holder_name)} (pid {wait.holder})" if wait.holder_name else f"process {wait.holder}"


def story_of_ranks(crash: Crash) -> Story | None:
    return tell_story(crash.job.ranks, crash.job.world_size) if crash.job else None
