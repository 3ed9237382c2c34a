"""What the rules make of each native frame."""

import os
import re
from dataclasses import dataclass, replace
from functools import lru_cache

from crashtriage.model.crash import SIGNAL_FRAME, Crash, Frame, page_offset
from crashtriage.rules.runtime import FRAME_RULES, FrameAction, FrameRule
from crashtriage.signature.kernels import is_kernel_code, wrapped_name
from crashtriage.signature.names import Name, module_stem, normalise
from crashtriage.signature.teams import with_team_callers

DEEPEST = 200
IN_HANDLER = "a signal handler"
_BY_ADDRESS = "stripped, so known by its address"
_LOWEST_CODE, _IMAGE_SIZE = 1 << 16, 16 << 20
_ANCHOR_REACH, _HANDLER_REACH = 4, 16
_RAISES = re.compile(r"_*(raise|kill|gsignal|pthread_kill\w*)")
_HANDLER_NAME = re.compile(r"(?i)handl|backtrace|stack_?trace|dump")
_PLUMBING = (FrameAction.SKIP, FrameAction.END, FrameAction.WEAK, FrameAction.ENTRY)


@dataclass
class RatedFrame:
    index: int
    frame: Frame
    name: Name | None
    action: FrameAction
    reason: str
    wrapper: str = ""

    @property
    def token(self) -> str | None:
        """What stands for this frame in a signature."""
        if self.name and not self.by_address:
            return self.name.base + self.name.closure
        place = page_offset(self.frame)
        owner = self.name.base if self.name else module_stem(self.frame.module or "")
        return None if place is None else f"{owner}+{place:03x}"

    @property
    def by_address(self) -> bool:
        return self.name is None or self.action is FrameAction.ENTRY or self.frame.approximate


def rate_frames(crash: Crash) -> list[RatedFrame]:
    frames = with_team_callers(crash)[:DEEPEST]
    in_program = _in_program(crash, frames)
    rated = [_rate(index, frame, index in in_program) for index, frame in enumerate(frames)]
    start, why = _first_real(rated)
    for entry in rated[:start]:
        entry.action, entry.reason = FrameAction.SKIP, why
    # A lambda and the function that defines it are one frame in an optimised build and two in a debug one.
    plain = {entry.name.base for entry in rated if entry.name and not entry.name.closure}
    for entry in rated:
        if entry.name and (entry.name.base in plain or entry.action is FrameAction.KERNEL):
            entry.name = Name(entry.name.base)
    return rated


@lru_cache(maxsize=16384)
def _rule_for(function: str | None, module: str | None, file: str | None) -> FrameRule | None:
    return next((rule for rule in FRAME_RULES if rule.matches(function, module, file)), None)


def _in_program(crash: Crash, frames: list[Frame]) -> set[int]:
    """The nameless frames of the executable, if the crash is among them.

    gdb prints no module for those, and none for a wild jump or for garbage either. So they count only
    where two lie close together, before any other code that has a name or a library.
    """
    program = os.path.basename(crash.process.executable or "") or None
    bare: dict[int, int] = {}
    for index, frame in enumerate(frames):
        if not frame.function and frame.module in (None, program):
            bare[index] = frame.address or 0
        elif _rate(index, frame, False).action not in _PLUMBING:
            break
    places = {address for address in bare.values() if address >= _LOWEST_CODE}
    return {index for index, own in bare.items() if any(0 < abs(own - other) < _IMAGE_SIZE for other in places)}


def _rate(index: int, frame: Frame, in_program: bool) -> RatedFrame:
    name = normalise(frame.function) if frame.function else None
    if name and not name.base:
        name = None
    if frame.handler or frame.function == SIGNAL_FRAME:
        return RatedFrame(index, frame, name, FrameAction.SKIP, IN_HANDLER)
    rule = _rule_for(name and name.base, frame.module and module_stem(frame.module), frame.file)
    if rule is None and in_program:
        return RatedFrame(index, replace(frame, module=None), None, FrameAction.COUNT, _BY_ADDRESS)
    if rule is None and name is None and not frame.module:
        return RatedFrame(index, frame, None, FrameAction.SKIP, "an address in no known library")
    if rule is None or (rule.counts_on_top and index == 0):
        return RatedFrame(index, frame, name, FrameAction.COUNT, "" if name else _BY_ADDRESS)
    if rule.action is FrameAction.WRAPPER:
        return _unwrapped(RatedFrame(index, frame, name, FrameAction.SKIP, rule.reason))
    return RatedFrame(index, frame, name, rule.action, rule.reason)


def _unwrapped(wrapper: RatedFrame) -> RatedFrame:
    inner = wrapped_name(wrapper.frame.function or "")
    if inner is None or wrapper.name is None:
        return wrapper
    rule = _rule_for(inner.base, None, None)
    if rule and rule.action is not FrameAction.KERNEL:
        return wrapper
    action = FrameAction.KERNEL if is_kernel_code(inner.base) and not inner.closure else FrameAction.COUNT
    reason = "named in a wrapper's template arguments"
    return RatedFrame(wrapper.index, wrapper.frame, inner, action, reason, wrapper.name.base)


def _first_real(rated: list[RatedFrame]) -> tuple[int, str]:
    """Where the crash itself begins, and what stands above that."""
    for entry in rated[:_ANCHOR_REACH]:
        if entry.action is FrameAction.ANCHOR:
            return entry.index, "garbage that a freed pointer led to"
    for entry in rated[:_HANDLER_REACH]:
        if entry.frame.function == SIGNAL_FRAME and _only_reports(rated[: entry.index]):
            return entry.index, IN_HANDLER
    return 0, ""


def _only_reports(handler: list[RatedFrame]) -> bool:
    """A handler may also crash by itself, and then its frames are the crash."""
    if any(entry.name and _RAISES.fullmatch(entry.name.base) for entry in handler):
        return True
    return all(_HANDLER_NAME.search(entry.token or "") for entry in handler if entry.action is FrameAction.COUNT)
