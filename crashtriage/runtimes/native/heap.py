"""Who misuses the heap: runs under a guard-page allocator, or else under glibc's own checks."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from crashtriage.common.markup import code
from crashtriage.model.case import Case
from crashtriage.model.crash import Crash, Frame
from crashtriage.model.enums import FaultCategory, Kind, Owner
from crashtriage.rules.experiments import RUN_FOLDER, Change, Lab, Rank, Result
from crashtriage.runtimes.native import guard_pages
from crashtriage.runtimes.native.guard_pages import Hit, Misuse
from crashtriage.signature.names import module_stem
from crashtriage.signature.own_code import own_library
from crashtriage.signature.stackless import user_frame

# glibc's complaints, as in "free(): invalid pointer", and the functions in which a damaged heap faults.
_COMPLAINT = re.compile(r"free\(\)|malloc|double free|corrupted|munmap_chunk|realloc")
_ALLOCATOR = re.compile(r"_int_\w+|malloc_\w+|unlink_chunk|tcache_\w+|_*(GI_+)?(libc_)?(c?free|malloc)")
_FOREIGN_CALLERS = ("libffi", "_ctypes", "_cffi_backend")
_POISON, _POISONED_BYTES = 0xA5, "a5a5a5a5a5"
_DEBUG_MALLOC = "libc_malloc_debug.so.0"  # glibc's checks have been in there since 2.34
_NO_GUARD_HIT = "No guarded block was overrun, or used after it was freed."
_NO_PROOF = "The failure depends on the layout of memory, but no misuse of the heap was caught."


@dataclass(frozen=True)
class _Mode:
    words: str = "a guard page after each heap block"
    is_before: bool = False
    with_python_objects: bool = False
    forgives_reads: bool = False
    tight_size: int = 0


def rank_of_guards(lab: Lab) -> Rank | None:
    crash = lab.case.crash
    if crash.signal not in ("SIGSEGV", "SIGBUS", "SIGABRT") or crash.kind != Kind.CRASH or crash.gpu:
        return None
    if crash.fault.category == FaultCategory.STACK_OVERFLOW or crash.fault.file:
        return None
    if lab.case.diagnosis.hidden_in:  # the error that the crash hides is the whole story
        return None
    return Rank.DECISIVE if _was_noticed_by_malloc(crash) else Rank.ROUTINE


def rank_of_more_guards(lab: Lab) -> Rank | None:
    rank = rank_of_guards(lab)
    return rank if rank in (None, Rank.DECISIVE) else Rank.LAST


def _was_noticed_by_malloc(crash: Crash) -> bool:
    functions = [frame.function or "" for frame in crash.frames[:3]]
    return bool(_COMPLAINT.match(crash.abort_message or "")) or any(map(_ALLOCATOR.fullmatch, functions))


def guard_blocks(lab: Lab) -> None:
    if library := guard_pages.built(lab.folder):
        _hunt(lab, library, _Mode())
    else:
        _use_glibcs_checks(lab)


def guard_more_blocks(lab: Lab) -> None:
    """Python keeps its small objects in pools of its own, and a guard after a block misses what comes before it."""
    library = guard_pages.built(lab.folder)
    crash = lab.case.crash
    is_python = bool(crash.python_frames) or "python" in crash.environment.versions
    if library and is_python:
        _hunt(lab, library, _Mode("a guard page after Python's small objects too", with_python_objects=True))
    if library and not lab.crash.finding:
        _hunt(lab, library, _Mode("a guard page before each heap block", is_before=True))


def _guarded(lab: Lab, library: Path, mode: _Mode) -> tuple[Result, Hit | None]:
    words = {"before": mode.is_before, "reads": mode.forgives_reads, "paused": mode.with_python_objects}
    variables = {
        "LD_PRELOAD": _preloading(lab, str(library)),
        "CRASHTRIAGE_GUARD": RUN_FOLDER,
        "CRASHTRIAGE_GUARD_PROGRAM": lab.case.crash.process.executable or "",
        "CRASHTRIAGE_GUARD_MODE": " ".join(word for word, is_wanted in words.items() if is_wanted),
        "CRASHTRIAGE_GUARD_TIGHT": str(mode.tight_size),
    }
    if mode.with_python_objects:
        variables["PYTHONMALLOC"] = "malloc"

    def took_effect(result: Result) -> bool:
        is_awake = result.noted("guards_awake") or not mode.with_python_objects
        return bool(is_awake) and guard_pages.has_guarded(result.folder)

    change = Change(mode.words, took_effect, variables, {"pause_guards_in_imports": True}, only_observes=True)
    change.if_passes, change.if_same = _NO_PROOF, _NO_GUARD_HIT
    result = lab.attempt(change)
    hit = guard_pages.find_hit(result.case.crash, result.folder) if result.case else None
    if hit and result.case:
        result.row.outcome = f"stops {_where(result.case)}"
        result.row.shows = _sentence(hit, result.case, "reaches")
    elif result.same and mode == _Mode():
        result.row.rules_out = "an overrun or a use after free of a guarded heap block"
    return result, hit


def _preloading(lab: Lab, library: str) -> str:
    return " ".join(filter(None, [library, lab.environment.get("LD_PRELOAD")]))


def _hunt(lab: Lab, library: Path, mode: _Mode) -> None:
    result, hit = _guarded(lab, library, mode)
    if hit is None or result.case is None:
        return
    if hit.misuse is Misuse.PADDING:
        _conclude(lab, hit, result.case)
        words = f"a guard page right after each block of {hit.size:,} bytes"
        if not mode.tight_size:
            _hunt(lab, library, replace(mode, words=words, is_before=False, tight_size=hit.size))
    elif hit.misuse in (Misuse.OVERRUN, Misuse.UNDERRUN):
        _tell_writes_from_reads(lab, library, mode, result, hit)
    else:
        _conclude(lab, hit, result.case)


def _tell_writes_from_reads(lab: Lab, library: Path, mode: _Mode, first: Result, first_hit: Hit) -> None:
    """Optimised libraries read a little past their buffers on purpose, which harms nobody."""
    assert first.case
    is_to_blame = first.same or _is_users(first.case)
    if is_to_blame:
        _conclude(lab, first_hit, first.case)
    result, hit = _guarded(lab, library, replace(mode, words="guard pages that stop only writes", forgives_reads=True))
    if hit and result.case and (hit.misuse in (Misuse.OVERRUN, Misuse.UNDERRUN) or not is_to_blame):
        result.row.shows = _sentence(hit, result.case, "writes")
        _conclude(lab, hit, result.case, "writes")
    elif not is_to_blame:
        first.row.shows += " That is not where the crash was, and it may be harmless."
    elif result.passed or result.same:
        result.row.shows = "The access is a read."
        _conclude(lab, first_hit, first.case, "reads")


def _conclude(lab: Lab, hit: Hit, case: Case, verb: str = "reaches") -> None:
    summary = _sentence(hit, case, verb)
    if hit.misuse is Misuse.PADDING:
        lab.conclude(summary, None, [f"Check the code that fills a block of {hit.size:,} bytes."])
        return
    if case.verdict.signature.id != lab.case.verdict.signature.id and hit.misuse is not Misuse.DOUBLE_FREE:
        summary = summary.removesuffix(".") + "; the crash comes later."
    is_users = _is_users(case) or Owner.USER in (lab.case.diagnosis.cause.owner, case.diagnosis.cause.owner)
    step = f"Check the sizes and indices {_where(case)} against what was allocated."
    if hit.misuse is Misuse.AFTER_FREE:
        step = f"Keep that memory, or the object that owns it, alive until after its use {_where(case)}."
    elif hit.misuse is Misuse.DOUBLE_FREE:
        step = f"Give that block one owner: it was already free {_where(case)}."
    # The first failure's own steps may name the usual culprit, as with weights that were freed.
    usual = lab.case.diagnosis.steps[:1] if lab.case.diagnosis.cause.owner is Owner.USER and not lab.owner else []
    lab.conclude(summary, Owner.USER if is_users else lab.owner, [step, *usual])


def _sentence(hit: Hit, case: Case, verb: str) -> str:
    block, where = f"a heap block of {hit.size:,} bytes", _where(case)
    if hit.misuse is Misuse.AFTER_FREE:
        return f"A use after free: the code {where} uses {block} that was already freed."
    if hit.misuse is Misuse.DOUBLE_FREE:
        return f"A double free: the code {where} frees {block} that was already freed."
    if hit.misuse is Misuse.PADDING:
        return f"A heap overrun: something wrote just past the end of {block}, before it was freed {where}."
    return f"A heap {hit.misuse.name.lower()}: the code {where} {verb} {hit.misuse.value} {block}."


def _culprit(case: Case) -> Frame | None:
    index = case.verdict.blame.frame_index
    return None if index is None else case.crash.frames[index]


def _is_foreign_call(crash: Crash) -> bool:
    """Python code has called a function of libc, such as memmove, with pointers of its own choice."""
    stems = [module_stem(frame.module or "") for frame in crash.frames]
    caller = next((stem for stem in stems if stem not in ("libc", module_stem(guard_pages.LIBRARY))), "")
    return caller in _FOREIGN_CALLERS


def _is_users(case: Case) -> bool:
    if not _is_foreign_call(case.crash):
        return own_library(case.crash, case.verdict.blame) is not None
    callers = [frame for frame in case.crash.python_frames if "/ctypes/" not in frame.file]
    return bool(callers) and callers[0] == user_frame(case.crash)


def _where(case: Case) -> str:
    """Such as: in `fill` at `table.c:12`, called from `load.py:30`."""
    caller, frame = user_frame(case.crash), _culprit(case)
    line = code(f"{os.path.basename(caller.file)}:{caller.line}") if caller else None
    if line and (frame is None or _is_foreign_call(case.crash)):
        return f"at {line}"
    place = f"in {code(case.verdict.blame.function or case.verdict.blame.module or 'unknown code', 120)}"
    if frame and frame.file and frame.line:
        place += f" at {code(f'{os.path.basename(frame.file)}:{frame.line}')}"
    return f"{place} (called from {line})" if line else place


def _use_glibcs_checks(lab: Lab) -> None:
    tunables = filter(None, [lab.environment.get("GLIBC_TUNABLES"), "glibc.malloc.tcache_count=0"])
    variables = {
        "LD_PRELOAD": _preloading(lab, _DEBUG_MALLOC),
        "GLIBC_TUNABLES": ":".join(tunables),
        "MALLOC_CHECK_": "3",
        "MALLOC_PERTURB_": str(_POISON),
    }

    def took_effect(result: Result) -> bool:
        modules = result.case.crash.modules if result.case else None
        return modules is None or any(module.path.endswith(_DEBUG_MALLOC) for module in modules)

    change = Change("glibc's heap checks, with freed memory poisoned", took_effect, variables, only_observes=True)
    change.if_same = "These checks found nothing more."
    result = lab.attempt(change)
    lab.crash.notes.append("With a C compiler (cc), investigate can find the line that misuses the heap.")
    case = result.case
    if case is None or case.crash.signal not in ("SIGSEGV", "SIGBUS"):
        return
    # A poisoned pointer is not a valid address, so x86-64 does not report it: it is in a register.
    values = [case.crash.fault.address] if case.crash.fault.address is not None else case.crash.registers.values()
    if any(_POISONED_BYTES in f"{value:x}" for value in values):
        result.row.shows = f"A use after free: the code {_where(case)} follows a pointer from freed memory."
        step = f"Keep that memory, or the object that owns it, alive until after its use {_where(case)}."
        lab.conclude(result.row.shows, Owner.USER if _is_users(case) else None, [step])
