"""What the rules make of each native frame."""

import os
import re
from dataclasses import dataclass, replace

from crashtriage.model.crash import SIGNAL_FRAME, Crash, Frame, page_offset
from crashtriage.signature.names import Name, module_stem, normalise, wrapped_name
from crashtriage.signature.rules import frame_rule

DEEPEST = 200
_LOWEST_CODE, _IMAGE_SIZE = 1 << 16, 16 << 20
_ANCHOR_REACH = 4
_RAISES = re.compile(r"_*(raise|kill|gsignal|pthread_kill\w*)")
IN_HANDLER = "a signal handler"
_HANDLER_NAME = re.compile(r"(?i)handl|backtrace|stack_?trace|dump")


@dataclass
class RatedFrame:
    index: int
    frame: Frame
    name: Name | None
    action: str | None  # None for a frame that simply counts
    reason: str
    wrapper: str = ""

    @property
    def token(self) -> str | None:
        if self.name and not self.by_address:
            return self.name.base + self.name.closure
        place = page_offset(self.frame)
        owner = self.name.base if self.name else module_stem(self.frame.module or "")
        return None if place is None else f"{owner}+{place:03x}"

    @property
    def by_address(self) -> bool:
        return self.name is None or self.action == "entry" or self.frame.approximate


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
        elif _judge(index, frame, False).action not in ("skip", "end", "weak", "entry"):
            break
    places = {address for address in bare.values() if address >= _LOWEST_CODE}
    return {index for index, own in bare.items() if any(0 < abs(own - other) < _IMAGE_SIZE for other in places)}


def _judge(index: int, frame: Frame, in_program: bool) -> RatedFrame:
    name = normalise(frame.function) if frame.function else None
    name = name if name and name.base else None
    if frame.handler or frame.function == SIGNAL_FRAME:
        return RatedFrame(index, frame, name, "skip", IN_HANDLER)
    rule = frame_rule(name and name.base, frame.module and module_stem(frame.module), frame.file)
    if rule is None and in_program:
        return RatedFrame(index, replace(frame, module=None), None, None, "stripped, so known by its address")
    if rule is None and name is None and not frame.module:
        return RatedFrame(index, frame, None, "skip", "an address in no known library")
    if rule is None or (rule.counts_on_top and index == 0):
        return RatedFrame(index, frame, name, None, "" if name else "stripped, so known by its address")
    if rule.action == "wrapper" and name and (inner := wrapped_name(frame.function or "")):
        inner_rule = frame_rule(inner.base, None, None)
        if inner_rule is None or inner_rule.action == "kernel":
            action = "kernel" if inner.base.startswith("at::native::") and not inner.closure else None
            return RatedFrame(index, frame, inner, action, "named in a wrapper's template arguments", name.base)
    return RatedFrame(index, frame, name, "skip" if rule.action == "wrapper" else rule.action, rule.reason)


def _first_real(judged: list[RatedFrame]) -> tuple[int, str]:
    """Where the crash itself begins, and what stands above that."""
    for entry in judged[:_ANCHOR_REACH]:
        if entry.action == "anchor":
            return entry.index, "garbage that a freed pointer led to"
    for entry in judged[:16]:
        if entry.frame.function == SIGNAL_FRAME:
            above = [other for other in judged[: entry.index] if other.action is None]
            # A handler may also crash by itself, and then its frames are the crash.
            raised = any(other.name and _RAISES.fullmatch(other.name.base) for other in judged[: entry.index])
            if raised or all(_HANDLER_NAME.search(other.token or "") for other in above):
                return entry.index, IN_HANDLER
    return 0, ""


def judge_frames(crash: Crash) -> list[RatedFrame]:
    frames = crash.frames[:DEEPEST]
    in_program = _in_program(crash, frames)
    judged = [_judge(index, frame, index in in_program) for index, frame in enumerate(frames)]
    start, why = _first_real(judged)
    for entry in judged[:start]:
        entry.action, entry.reason = "skip", why
    # A lambda and the function that defines it are one frame in an optimised build and two in a debug one.
    plain = {entry.name.base for entry in judged if entry.name and not entry.name.closure}
    for entry in judged:
        if entry.name and (entry.name.base in plain or entry.action == "kernel"):
            entry.name = Name(entry.name.base)
    return judged
