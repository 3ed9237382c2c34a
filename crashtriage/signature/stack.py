"""Which of the meaningful native frames make the signature, and which is to blame."""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import takewhile

from crashtriage.model.case import Blame, FrameVerdict
from crashtriage.model.crash import Crash
from crashtriage.signature.judging import IN_HANDLER, RatedFrame, judge_frames
from crashtriage.signature.names import Name
from crashtriage.signature.rules import RULES

_FEWEST_WEAK = 3
_RECURSION, _DEEP_RECURSION = 4, 1000
_COUNTING = (None, "kernel", "anchor")
_ASSERTS = re.compile(r"_*assert_fail|g_assertion_message\w*")
_GIVES_UP = re.compile(r"__cxa_(re)?throw|__throw_|assert|^c10::(\w*Error::|ThrowEnforce|detail::torch\w*Fail)")
_KERNEL_NAME = re.compile(r"_kernel(_impl|_cpu|_cuda)?$")


@dataclass
class StackReading:
    tokens: list[str] = field(default_factory=list)
    functions: list[str] = field(default_factory=list)  # of the signature's frames
    blame: Blame = field(default_factory=Blame)
    fates: list[FrameVerdict] = field(default_factory=list)
    features: list[str] = field(default_factory=list)
    is_overflow: bool = False
    is_deliberate: bool = False  # the blamed function threw or gave up, as opposed to faulting


def read_stack(crash: Crash) -> StackReading:
    judged = judge_frames(crash)
    own = _own_frames(judged)
    cycle = _overflowing_cycle(crash, judged)
    signing = cycle or _signing_frames(own, judged) or _jump_origin(crash, judged)
    reading = StackReading(is_overflow=bool(cycle), blame=_blame(cycle or own, judged))
    if reading.blame.frame_index is not None:
        reading.blame.module = crash.frames[reading.blame.frame_index].module
    if signing and not cycle and not signing[0].by_address:
        callees = [
            entry.name.base
            for entry in judged[: own[0].index if own else 0]
            if entry.name and entry.reason != IN_HANDLER
        ]
        reading.is_deliberate = any(map(_GIVES_UP.search, callees)) or callees[-1:] == ["abort"]
    reading.tokens = [entry.token or "" for entry in signing]
    reading.functions = [entry.name.base for entry in signing or own[:1] if entry.name]
    counting = [entry for entry in judged if entry.action in (*_COUNTING, "operator")] or own
    reading.features = list(dict.fromkeys(filter(None, (entry.token for entry in counting))))
    signers = {entry.index for entry in signing}
    for entry in judged:
        name = entry.name.base if entry.name else entry.token or "??"
        meaningful = entry.action in (*_COUNTING, "entry") or entry.index in signers
        reason = "inlined, so absent without debug info" if entry.frame.inlined and meaningful else entry.reason
        reading.fates.append(FrameVerdict(name, meaningful, reason, entry.index in signers))
    return reading


def _own_frames(judged: list[RatedFrame]) -> list[RatedFrame]:
    """The meaningful frames, up to where the crashing code was entered from somewhere generic."""
    own: list[RatedFrame] = []
    for entry in judged:
        if entry.action == "end":
            break
        if entry.action in _COUNTING or (entry.action == "entry" and not own):
            own.append(entry)
        elif entry.action in ("boundary", "entry") and any(not found.frame.inlined for found in own):
            break
        elif entry.action == "boundary" and entry.name and entry.name.base.startswith("torch::jit::Interp"):
            # Under the interpreter's loop with no kernel in sight: its callers say nothing of this fault.
            entry.action = "entry"
            return [entry]
    weak = [entry for entry in judged if entry.action == "weak"]
    return own or (weak if len({entry.token for entry in weak}) >= _FEWEST_WEAK else [])


def _signing_frames(own: list[RatedFrame], judged: list[RatedFrame]) -> list[RatedFrame]:
    known = [entry for entry in own if entry.token]
    physical = [entry for entry in known if not entry.frame.inlined] or known
    if not physical:
        return []
    # How a kernel splits into helpers is the compiler's choice, and differs between releases.
    helpers = takewhile(lambda entry: (entry.token or "").startswith("at::native::"), physical)
    kernel_at = next((place for place, entry in enumerate(helpers) if _KERNEL_NAME.search(entry.token or "")), 0)
    physical = physical[kernel_at:]
    by_address = physical[0].by_address
    # Names outlast a build and addresses do not, so a signature that starts with a name ends before an address.
    usable = physical if by_address else list(takewhile(lambda entry: not entry.by_address, physical))
    distinct = {entry.token: entry for entry in reversed(usable)}
    depth = RULES.stripped_depth if by_address else 1 if _is_the_site(own[0], judged) else RULES.named_depth
    chosen = sorted(distinct.values(), key=lambda entry: entry.index)[:depth]
    chosen = chosen[: next((place + 1 for place, entry in enumerate(chosen) if entry.action == "kernel"), depth)]
    lone_address = by_address and len(chosen) == 1 and chosen[0].name is None
    # Twelve bits are too few, unless the stack goes on to show that this library has just one frame in it.
    return [] if lone_address and chosen[0].index == len(judged) - 1 else chosen + _other_operator(chosen, judged)


def _is_the_site(first: RatedFrame, judged: list[RatedFrame]) -> bool:
    """True of a failed assertion, and of a C function whose own instruction faulted.

    Anything else may be a helper that different bugs share: C++ is full of accessors, and a function
    that aborts, throws or calls memcpy often does so for its caller.
    """
    callees = [entry for entry in judged[: first.index] if entry.reason != IN_HANDLER]
    if not callees:
        return "::" not in (first.token or "")
    return callees[-1].name is not None and _ASSERTS.fullmatch(callees[-1].name.base) is not None


def _jump_origin(crash: Crash, judged: list[RatedFrame]) -> list[RatedFrame]:
    """After a jump into nowhere, the function that jumped is the evidence, even if it is plumbing."""
    if crash.python_frames or not judged or judged[0].name or judged[0].frame.module:
        return []
    return [entry for entry in judged if entry.name and entry.action != "end" and not entry.frame.inlined][:1]


def _other_operator(chosen: list[RatedFrame], judged: list[RatedFrame]) -> list[RatedFrame]:
    """aten::sub runs add_kernel. A worker thread has no such frame, so it is left out where it adds nothing."""
    callers = takewhile(lambda entry: entry.action not in ("boundary", "end"), judged[chosen[-1].index :])
    operators = [(entry, entry.name) for entry in callers if entry.action == "operator" and entry.name]
    if not operators or chosen[0].by_address:
        return []
    outermost, spelled = operators[-1]
    name = re.sub(r"_+([A-Z]\w*|out|dim\w*|int|)$", "", spelled.base.split("::")[2]).strip("_")
    outermost.name = Name(f"aten::{name}")
    return [] if any(name in (entry.token or "") for entry in chosen) else [outermost]


def _overflowing_cycle(crash: Crash, judged: list[RatedFrame]) -> list[RatedFrame]:
    """A stack overflow strikes anywhere in its cycle or below it, so only the cycle's members count, in no order."""
    if crash.fault.category not in (None, "stack overflow") or crash.signal not in (None, "SIGSEGV") or not judged:
        return []
    folded = max(judged, key=lambda entry: entry.frame.cycle_repeats)
    if folded.frame.cycle_repeats:
        members = judged[folded.index + 1 - folded.frame.cycle_length : folded.index + 1]
        endless = (
            folded.frame.cycle_repeats >= _DEEP_RECURSION or len(judged) - folded.index <= folded.frame.cycle_length
        )
    else:
        turns = Counter(entry.token for entry in judged)
        members = [entry for entry in judged if turns[entry.token] >= _RECURSION]
        endless = bool(members) and members[-1] is judged[-1] and members[0].index < 12
    if not endless and crash.fault.category is None:
        return []
    distinct = {
        entry.token: entry
        for entry in reversed(members)
        if entry.action in _COUNTING and entry.token and not entry.frame.inlined
    }
    return [distinct[token] for token in sorted(distinct, key=str)]


def _blame(own: list[RatedFrame], judged: list[RatedFrame]) -> Blame:
    fallback = [entry for entry in judged if entry.action == "boundary"][:1]
    if not (candidates := own or fallback):
        return Blame()
    first = candidates[0]
    entry = next((other for other in own if other.name == first.name and not other.wrapper), first)
    function = entry.name and (f"{entry.wrapper}<{entry.name.base}>" if entry.wrapper else entry.name.base)
    return Blame(function, frame_index=entry.index)
