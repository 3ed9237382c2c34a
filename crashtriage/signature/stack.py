"""Which of the meaningful native frames make the signature, and which is to blame."""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import takewhile

from crashtriage.model.case import Blame, FrameVerdict
from crashtriage.model.crash import Crash
from crashtriage.model.enums import FaultCategory
from crashtriage.rules.runtime import THROWERS, FrameAction, any_of
from crashtriage.signature import kernels
from crashtriage.signature.frames import IN_HANDLER, RatedFrame, rate_frames
from crashtriage.signature.names import Name
from crashtriage.signature.teams import own_frame_count

_NAMED_DEPTH, _STRIPPED_DEPTH = 2, 5
_FEWEST_WEAK = 3
_DEEPEST_MACHINERY = 12  # a paste that starts below this frame has lost the crash itself, not just raise and abort
_RECURSION, _DEEP_RECURSION, _RECURSION_REACH = 4, 1000, 12
_COUNTING = (FrameAction.COUNT, FrameAction.KERNEL, FrameAction.ANCHOR)
_BOUNDARIES = (FrameAction.BOUNDARY, FrameAction.LOOP)
_CALLS_FOR_OTHERS = re.compile(r"(?i)call|invoke|dispatch|operator\(\)|wrap|_ptr|^__")
_ASSERTS = re.compile(r"_*assert_fail|g_assertion_message\w*")


@dataclass
class StackReading:
    tokens: list[str] = field(default_factory=list)
    functions: list[str] = field(default_factory=list)  # of the signature's frames
    blame: Blame = field(default_factory=Blame)
    fates: list[FrameVerdict] = field(default_factory=list)
    features: list[str] = field(default_factory=list)
    is_overflow: bool = False
    is_deliberate: bool = False  # the blamed function threw or gave up, as opposed to faulting
    is_shared: bool = False  # signed by code that any caller's bad operand would fault in


def read_stack(crash: Crash) -> StackReading:
    rated = rate_frames(crash)
    own = _own_frames(rated)
    cycle = _overflowing_cycle(crash, rated)
    signing = cycle or _signing_frames(own, rated) or _jump_origin(crash, rated)
    reading = StackReading(is_overflow=bool(cycle), blame=_blame(crash, cycle or _jumper(rated) or own, rated))
    if signing and not cycle and not signing[0].by_address:
        reading.is_deliberate = bool(own) and _gave_up(own[0], rated)
        reading.is_shared = not reading.is_deliberate and kernels.is_kernel_code(signing[0].token or "")
    reading.tokens = [entry.token or "" for entry in signing]
    reading.functions = [entry.name.base for entry in signing or own[:1] if entry.name]
    counting = [entry for entry in rated if entry.action in _COUNTING or entry.action is FrameAction.OPERATOR] or own
    reading.features = list(dict.fromkeys(filter(None, (entry.token for entry in counting))))
    signers = {entry.index for entry in signing}
    reading.fates = [_frame_verdict(entry, entry.index in signers) for entry in rated]
    _mark_borrowed_frames(reading, own_frame_count(crash))
    if crash.missing_frames >= _DEEPEST_MACHINERY:
        reading.tokens, reading.blame = [], Blame()
        for frame in reading.fates:
            frame.signs = False
    return reading


def _mark_borrowed_frames(reading: StackReading, own_count: int) -> None:
    """An OpenMP worker's callers are on another thread, so they have no index in the crash's frames."""
    for frame in reading.fates[own_count:]:
        frame.reason = "; ".join(filter(None, [frame.reason, "on the thread that opened the parallel region"]))
    if (reading.blame.frame_index or 0) >= own_count:
        reading.blame.frame_index = None


def _frame_verdict(entry: RatedFrame, signs: bool) -> FrameVerdict:
    name = entry.name.base if entry.name else entry.token
    meaningful = signs or entry.action in _COUNTING or entry.action is FrameAction.ENTRY
    reason = "inlined, so absent without debug info" if entry.frame.inlined and meaningful else entry.reason
    return FrameVerdict(name or "??", meaningful, reason, signs)


def _callees(caller: RatedFrame, rated: list[RatedFrame]) -> list[RatedFrame]:
    return [entry for entry in rated[: caller.index] if entry.reason != IN_HANDLER]


def _gave_up(first: RatedFrame, rated: list[RatedFrame]) -> bool:
    names = [entry.name.base for entry in _callees(first, rated) if entry.name]
    return any(map(any_of(THROWERS).search, names)) or names[-1:] == ["abort"]


def _own_frames(rated: list[RatedFrame]) -> list[RatedFrame]:
    """The meaningful frames, up to where the crashing code was entered from somewhere generic."""
    own: list[RatedFrame] = []
    for entry in rated:
        if entry.action is FrameAction.END:
            break
        is_entry = entry.action is FrameAction.ENTRY
        if entry.action in _COUNTING or (is_entry and not own):
            own.append(entry)
        elif (is_entry or entry.action in _BOUNDARIES) and any(not found.frame.inlined for found in own):
            break
        elif entry.action is FrameAction.LOOP:
            # Under an interpreter's loop with no kernel in sight: its callers say nothing of this fault.
            entry.action = FrameAction.ENTRY
            return [entry]
    if own:
        return own
    weak = [entry for entry in rated if entry.action is FrameAction.WEAK]
    return weak if len({entry.token for entry in weak}) >= _FEWEST_WEAK else []


def _signing_frames(own: list[RatedFrame], rated: list[RatedFrame]) -> list[RatedFrame]:
    known = [entry for entry in own if entry.token]
    physical = _from_the_kernel([entry for entry in known if not entry.frame.inlined] or known)
    if not physical:
        return []
    if physical[0].by_address:
        chosen = _first_distinct(physical, _STRIPPED_DEPTH)
        # Twelve bits are too few, unless the stack goes on to show that this library has just one frame in it.
        is_lone_address = len(chosen) == 1 and chosen[0].name is None and chosen[0] is rated[-1]
        return [] if is_lone_address else chosen
    # Names outlast a build and addresses do not, so a signature that starts with a name ends before an address.
    named = list(takewhile(lambda entry: not entry.by_address, physical))
    chosen = _first_distinct(named, 1 if _is_the_site(own[0], rated) else _NAMED_DEPTH)
    return chosen + _other_operator(chosen, rated)


def _from_the_kernel(frames: list[RatedFrame]) -> list[RatedFrame]:
    """How a kernel splits into helpers is the compiler's choice, and differs between releases."""
    for place, entry in enumerate(frames):
        if not kernels.is_kernel_code(entry.token or ""):
            break
        if kernels.is_kernel_entry(entry.token or ""):
            return frames[place:]
    return frames


def _first_distinct(frames: list[RatedFrame], depth: int) -> list[RatedFrame]:
    chosen: dict[str | None, RatedFrame] = {}
    for entry in frames:
        if chosen.setdefault(entry.token, entry).action is FrameAction.KERNEL or len(chosen) == depth:
            break
    return list(chosen.values())


def _is_the_site(first: RatedFrame, rated: list[RatedFrame]) -> bool:
    """True of a failed assertion, and of a C function whose own instruction faulted.

    Anything else may be a helper that different bugs share: C++ is full of accessors, and a function
    that aborts, throws or calls memcpy often does so for its caller.
    """
    callees = _callees(first, rated)
    if not callees:
        return "::" not in (first.token or "")
    return callees[-1].name is not None and _ASSERTS.fullmatch(callees[-1].name.base) is not None


def _jump_origin(crash: Crash, rated: list[RatedFrame]) -> list[RatedFrame]:
    """After a jump into nowhere, the function that jumped is the evidence, even if it is plumbing."""
    if crash.python_frames or not rated or rated[0].name or rated[0].frame.module:
        return []
    named = [entry for entry in rated if entry.name and not entry.frame.inlined]
    return [entry for entry in named if entry.action is not FrameAction.END][:1]


def _jumper(rated: list[RatedFrame]) -> list[RatedFrame]:
    """The function under a wild program counter made the bad call, even if the rules take it for plumbing."""
    if len(rated) < 2 or rated[0].name or rated[0].frame.module or rated[0].frame.address is None:
        return []
    caller = rated[1]
    is_plumbing = caller.action is FrameAction.SKIP and caller.name is not None and "::" in caller.name.base
    return [caller] if is_plumbing and not _CALLS_FOR_OTHERS.search(caller.token or "") else []


def _other_operator(chosen: list[RatedFrame], rated: list[RatedFrame]) -> list[RatedFrame]:
    """aten::sub runs add_kernel. The operator is left out where the kernel's name already has it."""
    outermost = None
    for entry in rated[chosen[-1].index :]:
        if entry.action in _BOUNDARIES or entry.action is FrameAction.END:
            break
        if entry.action is FrameAction.OPERATOR:
            outermost = entry
    if outermost is None or outermost.name is None:
        return []
    name = kernels.operator_name(outermost.name.base)
    outermost.name = Name(kernels.OPERATOR_PREFIX + name)
    return [] if any(name in (entry.token or "") for entry in chosen) else [outermost]


def _overflowing_cycle(crash: Crash, rated: list[RatedFrame]) -> list[RatedFrame]:
    """A stack overflow strikes anywhere in its cycle or below it, so only the cycle's members count, in no order."""
    category = crash.fault.category
    if not rated or category not in (None, FaultCategory.STACK_OVERFLOW) or crash.signal not in (None, "SIGSEGV"):
        return []
    members, is_endless = _recursion(rated)
    if not is_endless and category is None:
        return []
    counting = [entry for entry in members if entry.action in _COUNTING and entry.token and not entry.frame.inlined]
    distinct = {entry.token: entry for entry in reversed(counting)}
    return [distinct[token] for token in sorted(distinct, key=str)]


def _recursion(rated: list[RatedFrame]) -> tuple[list[RatedFrame], bool]:
    """The frames that repeat, and whether they seem to go on without end."""
    last = max(rated, key=lambda entry: entry.frame.cycle_repeats)
    length, repeats = last.frame.cycle_length, last.frame.cycle_repeats
    if repeats:
        members = rated[last.index + 1 - length : last.index + 1]
        return members, repeats >= _DEEP_RECURSION or len(rated) - last.index <= length
    turns = Counter(entry.token for entry in rated)
    members = [entry for entry in rated if turns[entry.token] >= _RECURSION]
    return members, bool(members) and members[-1] is rated[-1] and members[0].index < _RECURSION_REACH


def _is_a_guess(entry: RatedFrame, rated: list[RatedFrame]) -> bool:
    """An exported name that stands for several frames is only the last one before a stretch of stripped code."""
    return entry.frame.approximate and sum(other.name == entry.name for other in rated) > 1


def _only_library(crash: Crash) -> str | None:
    """A thread pool's idle worker faults with nothing but plumbing on its stack."""
    modules = {frame.module for frame in crash.frames[:3]}
    is_fault = crash.signal in ("SIGSEGV", "SIGBUS") and not any(frame.handler for frame in crash.frames)
    if is_fault and crash.frames and "__kmp" in (crash.frames[0].function or ""):
        return crash.frames[0].module
    return modules.pop() if is_fault and len(modules) == 1 and len(crash.frames) >= 3 else None


def _blame(crash: Crash, own: list[RatedFrame], rated: list[RatedFrame]) -> Blame:
    candidates = own or [entry for entry in rated if entry.action in _BOUNDARIES]
    if not candidates:
        # Each library has its own copies of the standard library's templates.
        is_template = bool(rated) and rated[0].action is FrameAction.WEAK
        return Blame(module=rated[0].frame.module if is_template else _only_library(crash))
    first = candidates[0]
    # A frame of the function itself is better than a wrapper that only names it, unless it is another thread's.
    in_thread = [other for other in own if crash.frames[other.index : other.index + 1] == [other.frame]]
    entry = next((other for other in in_thread if other.name == first.name and not other.wrapper), first)
    function = entry.name.base if entry.name and not _is_a_guess(entry, rated) else None
    if function and all(other.wrapper for other in candidates if other.name == entry.name):
        function = f"{entry.wrapper}<{function}>"
    index = min(entry.index, len(crash.frames) - 1)
    return Blame(function, entry.frame.module or crash.frames[index].module, index)
