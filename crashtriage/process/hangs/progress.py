"""Signs that a thread gets work done. Using a processor is none, since an endless loop does that too."""

from itertools import pairwise

from crashtriage.model.hang import Awaited, Progress
from crashtriage.process.hangs.pictures import PythonCall
from crashtriage.process.hangs.steps import Step
from crashtriage.process.hangs.subjects import Subject
from crashtriage.process.hangs.system_calls import CallKind
from crashtriage.signature.stackless import is_installed

_MUCH_READING = 64 << 10  # a loop that polls reads a little too
_FAIR_SHARE = 0.15
# These log their attempts, or count them.
_POLLED = (Awaited.LOCK_FILE, Awaited.FILE_LOCK, Awaited.CONTINUE)


def sign_of_progress(step: Step) -> Progress | None:
    subject, activity = step.subject, step.subject.activity(step.thread)
    if subject.has_ended or step.thread not in subject.living_threads:
        return Progress.ENDED
    if step.wait.awaited in _POLLED or not (activity.wakings or activity.computes):
        return None
    signs = {
        Progress.COUNTS_DOWN: _counts_down(subject, step.thread),
        Progress.WRITES: activity.written > 0,
        Progress.READS: activity.read > _MUCH_READING,
        Progress.STARTS_PROCESSES: subject.tree.new_children[subject.pid] > 0,
        Progress.IS_WOKEN: not step.gives_up and activity.wakings > 1 and step.wait.awaited is not Awaited.GIL,
        Progress.TAKES_TURNS: _works_and_rests(subject, step.thread),
        Progress.MOVES: not activity.computes and activity.steady_call is None,
        Progress.CHANGES: activity.rests > 0.5 and has_moved(subject, step.thread),
    }
    return next((sign for sign, is_shown in signs.items() if is_shown), None)


def has_moved(subject: Subject, thread: int) -> bool:
    """Whether the user's Python code is somewhere else than at first, or has other values."""
    first, last = (_users_calls(picture.python.get(thread, [])) for picture in (subject.first, subject.picture))
    return bool(subject.activity(thread).wakings) and first != last


def _users_calls(calls: list[PythonCall]) -> list[object]:
    return [(call.frame.function, call.values) for call in calls if not is_installed(call.frame)]


def _works_and_rests(subject: Subject, thread: int) -> bool:
    """A wait in `futex` is no rest: the GIL and thread pools make any computation do that."""
    activity = subject.activity(thread)
    rests = sum(count for place, count in activity.places.items() if activity.calls[place].kind is not CallKind.FUTEX)
    return activity.processors >= _FAIR_SHARE and rests >= _FAIR_SHARE * activity.looks


def _counts_down(subject: Subject, thread: int) -> bool:
    """A loop that an outer one starts again does not count."""
    pictures = [subject.first, *subject.samples.get(thread, [subject.picture])]
    loops = [
        {loop: left for call in picture.python.get(thread, []) for loop, left in call.turns_left.items()}
        for picture in pictures
    ]
    for loop in set.intersection(*map(set, loops)):
        turns = [seen[loop] for seen in loops]
        if turns[0] > turns[-1] > 0 and all(earlier >= later for earlier, later in pairwise(turns)):
            return True
    return False
