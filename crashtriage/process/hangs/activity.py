"""Watch threads through /proc, which never stops them: who computes, who sleeps where, and who gets work done."""

import time
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from crashtriage.process.hangs.system_calls import SystemCall, current_call
from crashtriage.process.launch import procfs

_BETWEEN_LOOKS = 0.023  # no divisor of the periods that programs choose
_FEWEST_LOOKS = 10
# Of one processor. A thread that only wakes to try again uses less, and one that computes on a crowded machine more.
_COMPUTING = 0.035


class _Counters(NamedTuple):
    processor_seconds: float
    sleeps: int
    read: int
    written: int


@dataclass
class Activity:
    """Of one thread."""

    processors: float = 0.0
    wakings: int = 0
    read: int = 0  # bytes
    written: int = 0
    looks: int = 0
    places: Counter[tuple[int, int]] = field(default_factory=Counter)  # the sp and pc of each look that found it asleep
    calls: dict[tuple[int, int], SystemCall] = field(default_factory=dict)

    @property
    def computes(self) -> bool:
        return self.processors >= _COMPUTING or not self.places

    @property
    def rests(self) -> float:
        """The share of the looks that found it asleep."""
        return self.places.total() / max(self.looks, 1)

    @property
    def usual_call(self) -> SystemCall | None:
        return self.calls[self.places.most_common(1)[0][0]] if self.places else None

    @property
    def steady_call(self) -> SystemCall | None:
        """The one that it waits in all the time, though it may wake to try again."""
        call = self.usual_call
        return (
            call if call and not self.computes and self.places[call.sp, call.pc] >= 0.9 * self.places.total() else None
        )


@dataclass
class TreeActivity:
    seconds: float = 0.0
    threads: dict[int, Activity] = field(default_factory=dict)
    new_children: Counter[int] = field(default_factory=Counter)  # by process


def watch(pids: list[int], seconds: float) -> TreeActivity:
    threads = [thread for pid in pids for thread in procfs.threads(pid)]
    found = TreeActivity(threads={thread: Activity() for thread in threads})
    started = time.monotonic()
    before = {thread: _counters(thread) for thread in threads}
    children = {pid: set(procfs.children(pid)) for pid in pids}
    looks = 0
    while looks < _FEWEST_LOOKS or time.monotonic() - started < seconds:
        for thread in threads:
            _look(thread, found.threads[thread])
        looks += 1
        time.sleep(_BETWEEN_LOOKS)
    found.seconds = time.monotonic() - started
    for thread, activity in found.threads.items():
        used, activity.wakings, activity.read, activity.written = _growth(before[thread], _counters(thread))
        activity.processors = used / found.seconds
    for pid in pids:
        found.new_children[pid] = len(set(procfs.children(pid)) - children[pid])
    return found


def _look(thread: int, activity: Activity) -> None:
    activity.looks += 1
    if call := current_call(thread):
        activity.places[call.sp, call.pc] += 1
        activity.calls[call.sp, call.pc] = call


def _growth(before: _Counters, after: _Counters) -> _Counters:
    """The counters of a thread that has ended read as zero."""
    return _Counters._make(max(late - early, 0) for early, late in zip(before, after, strict=True))


def _counters(thread: int) -> _Counters:
    seconds = procfs.processor_seconds(thread)
    sleeps = procfs.status(thread).get("voluntary_ctxt_switches", "0")
    traffic = procfs.fields(thread, f"task/{thread}/io")
    return _Counters(seconds, int(sleeps), int(traffic.get("rchar", "0")), int(traffic.get("wchar", "0")))
