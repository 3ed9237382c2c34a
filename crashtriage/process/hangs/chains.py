"""Follow who waits for whom, to a cycle or to the thread that holds the others up."""

from functools import cache

from crashtriage.model.hang import LOCKS, Awaited
from crashtriage.process.hangs.progress import has_moved, sign_of_progress
from crashtriage.process.hangs.steps import Step, step_of
from crashtriage.process.hangs.subjects import Subject

Chain = list[Step]

_DEFINITE = (Awaited.FILE_LOCK, Awaited.LOCK_FILE, Awaited.GPU, Awaited.COLLECTIVE, Awaited.DEVICE, Awaited.CONTINUE)
# Such a wait does not say for whom. It is also how a launcher, a pool's thread or a server idles.
_VAGUE = (Awaited.CONDITION, Awaited.SLEEP, Awaited.EVENTS, Awaited.SOCKET)
_ONLY_A_THREAD_ENDS = (*LOCKS, Awaited.THREAD, Awaited.CONDITION)
_STUCK, _BUSY, _WORKING, _ON_A_LOCK, _WAITING, _IDLE = range(6)


class Chains:
    def __init__(self, subjects: list[Subject]) -> None:
        self._subjects = {subject.pid: subject for subject in subjects}
        self._step = cache(step_of)

    def main(self, subject: Subject) -> Step:
        return self._step(subject, subject.threads[0])

    def _steps(self, subject: Subject) -> list[Step]:
        return [self._step(subject, thread) for thread in subject.threads]

    def _python_steps(self, subject: Subject) -> list[Step]:
        """Or all, where no Python runs. Beside Python, the native threads are pools and helpers."""
        steps = self._steps(subject)
        return [step for step in steps if subject.picture.python[step.thread]] or steps

    def _holder(self, step: Step) -> Step | None:
        if step.wait.holder in step.subject.threads:
            return self._step(step.subject, step.wait.holder)
        return None

    def deadlock(self) -> Chain:
        living = [subject for subject in self._subjects.values() if not subject.has_ended]
        cycles = (self._cycle_from(step) for subject in living for step in self._steps(subject))
        return next(filter(None, cycles), None) or next(filter(None, map(self._standstill, living)), [])

    def _cycle_from(self, first: Step) -> Chain:
        chain = [first]
        while (following := self._only_hope(chain[-1])) and following not in chain:
            chain.append(following)
        return chain if following is first else []

    def _only_hope(self, step: Step) -> Step | None:
        """The one thread that can end a wait that has no time limit."""
        if step.gives_up or has_moved(step.subject, step.thread):
            return None
        if len(step.processes) != 1:
            return self._holder(step)
        other = self._subjects.get(step.processes[0])
        # A signal handler may write to a process's own pipe.
        if other is None or (other is step.subject and step.wait.awaited is Awaited.PIPE):
            return None
        steps = self._python_steps(other)
        return steps[0] if len(steps) == 1 else None

    def _standstill(self, subject: Subject) -> Chain:
        """Some locks do not show their holder. But if no thread is left to release one, that is a deadlock too."""
        steps = self._python_steps(subject)
        if any(step.gives_up or step.wait.awaited not in _ONLY_A_THREAD_ENDS for step in steps):
            return []
        if any(sign_of_progress(step) or step.wait.awaited is None for step in self._steps(subject)):
            return []
        on_locks = [step for step in steps if step.wait.awaited in LOCKS]
        if any(step.wait.holder_is_gone for step in on_locks):
            return []
        with_holders = [member for step in on_locks for member in (step, self._holder(step)) if member]
        return list(dict.fromkeys(with_holders))

    def follow(self, first: Step, before: Chain | None = None) -> Chain:
        chain = [*(before or []), first]
        if awaited := [step for step in self._awaited(first) if step not in chain]:
            return min((self.follow(step, chain) for step in awaited), key=interest)
        if sign_of_progress(first):
            return chain
        others = [self.follow(step, chain) for step in self._perhaps_awaited(first) if step not in chain]
        return min([chain, *(other for other in others if interest(other) <= _WORKING)], key=interest)

    def _awaited(self, step: Step) -> list[Step]:
        if holder := self._holder(step):
            return [holder]
        if step.wait.awaited is Awaited.THREAD:
            return [other for other in self._python_steps(step.subject) if other.wait.awaited is not Awaited.THREAD]
        return self._mains(step) if step.wait.awaited is Awaited.CHILD else []

    def _mains(self, step: Step) -> list[Step]:
        others = [self._subjects[pid] for pid in step.processes if pid in self._subjects]
        return [self.main(other) for other in others if other is not step.subject and not other.has_ended]

    def _perhaps_awaited(self, step: Step) -> list[Step]:
        """These are the story only if they are at work, or clearly stuck."""
        if step.wait.awaited is Awaited.PIPE:
            return self._mains(step)
        if step.wait.awaited not in _VAGUE:
            return []
        subject = step.subject
        threads = [other for other in self._steps(subject) if interest([other]) <= _WORKING]
        threads.sort(key=lambda other: -subject.activity(other.thread).processors)
        children = [other for other in self._subjects.values() if other.parent == subject.pid and not other.has_ended]
        return [*threads, *map(self.main, children)]


def interest(chain: Chain) -> int:
    """Of several chains, the one with the lowest explains most."""
    last = chain[-1]
    if sign_of_progress(last):
        return _WORKING
    if last.wait.awaited is None:
        return _BUSY if last.subject.activity(last.thread).computes else _WAITING
    if last.wait.awaited in _DEFINITE or last.wait.holder_is_gone:
        return _STUCK
    if last.wait.awaited in LOCKS:
        return _ON_A_LOCK
    # A helper that reads its parent's pipe has only nothing to do.
    return _IDLE if last.subject.parent in last.processes else _WAITING
