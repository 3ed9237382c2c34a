"""A process under examination: its pictures, what its threads did meanwhile, and their stacks."""

import logging
import random
import time
from contextlib import ExitStack, suppress

from crashtriage.memory.protocols import Unreadable
from crashtriage.model.crash import Crash, Thread
from crashtriage.model.enums import Kind
from crashtriage.process.capture.evidence import Capture
from crashtriage.process.debugger.mi import GdbFailure
from crashtriage.process.debugger.unwinder import Unwinder
from crashtriage.process.elf.process_state import ThreadState
from crashtriage.process.hangs.activity import Activity, TreeActivity
from crashtriage.process.hangs.pictures import Picture, take_picture
from crashtriage.process.hangs.sharing import keep_shared_frames
from crashtriage.process.launch import procfs

_log = logging.getLogger(__name__)
_MOST_RETAKES, _MOST_READINGS = 4, 8
_SAMPLES, _FEWEST_SAMPLES, _SAMPLING_SECONDS, _MOST_SAMPLED_THREADS = 64, 16, 3.0, 3
_LONGEST_GAP = 0.012  # between samples, and random, so that they do not keep step with the loop


class Subject:
    def __init__(self, pid: int, cleanup: ExitStack, unwinder: Unwinder) -> None:
        self.pid = pid
        self.parent = int(procfs.status(pid).get("PPid", 0))
        self.started = procfs.start_time(pid)
        self.directory = procfs.directory(pid)
        self.is_stopped = procfs.state(pid) == "T"
        self.living_threads = set(procfs.threads(pid))
        self.lock_holders: dict[int, int | None] = {}  # by the address of a Python lock
        self.uninterruptible: set[int] = set()
        self.longest_pause = 0.0
        self.tree = TreeActivity()
        self.samples: dict[int, list[Picture]] = {}  # of the threads that run
        self._cleanup, self._unwinder = cleanup, unwinder
        self._captures: dict[int, Capture] = {}
        self.first = self.picture = self.whole_picture()

    def whole_picture(self) -> Picture:
        threads = [thread for thread in procfs.threads(self.pid) if procfs.state(thread) != "Z"]
        if not threads:
            raise ProcessLookupError
        self._live = self._cleanup.enter_context(procfs.held_state(self.pid, [ThreadState(threads[0], {})], None))
        for _ in range(_MOST_RETAKES):
            picture = self._picture_of(threads)
            if picture.thread(threads[0]):
                break
        if not picture.state.threads:
            raise ProcessLookupError
        return picture

    def _picture_of(self, threads: list[int]) -> Picture:
        picture = take_picture(self._live, threads)
        self.longest_pause = max(self.longest_pause, picture.pause)
        return picture

    def look_again(self, tree: TreeActivity) -> None:
        """After the watch. Threads that never woke are still as the first picture has them."""
        # A stopped process wakes for a moment when a tracer lets it go, so the first look may have missed the stop.
        self.is_stopped = self.is_stopped or procfs.state(self.pid) == "T"
        self.tree = tree
        with suppress(OSError):
            if any(self.activity(thread).wakings or self.activity(thread).computes for thread in self.threads):
                self.picture = self.whole_picture()
            for _ in range(_MOST_RETAKES):
                if all(map(self._is_typical, self.threads)):
                    break
                self.picture = self.whole_picture()
        states = {thread: procfs.state(thread) for thread in self.threads}
        self.living_threads = {thread for thread, state in states.items() if state != "Z"}
        self.uninterruptible = {thread for thread, state in states.items() if state == "D"}

    @property
    def has_ended(self) -> bool:
        return not self.living_threads

    def _is_typical(self, thread_id: int) -> bool:
        """A thread that wakes to try again may have been caught awake."""
        call, thread = self.activity(thread_id).steady_call, self.picture.thread(thread_id)
        if call is None:
            return True
        return thread is not None and thread.registers[self.picture.state.architecture.sp] == call.sp

    @property
    def threads(self) -> list[int]:
        """The main one first."""
        return list(self.picture.threads)

    @property
    def processors(self) -> float:
        return sum(self.activity(thread).processors for thread in self.threads)

    def activity(self, thread: int) -> Activity:
        return self.tree.threads.get(thread) or Activity()

    def outer_id(self, own_id: int) -> int | None:
        """Inside a container, a process knows its threads by other ids."""
        return next((thread.id for thread in self.picture.state.threads if thread.own_id == own_id), None)

    def choose_threads_to_sample(self) -> None:
        moving = [thread for thread in self.living_threads if self.activity(thread).steady_call is None]
        moving.sort(key=lambda thread: (thread != self.threads[0], -self.activity(thread).processors))
        self.samples = {thread: [self.picture] for thread in moving[:_MOST_SAMPLED_THREADS]}

    def sample(self) -> None:
        for thread, pictures in self.samples.items():
            with suppress(OSError):  # it has ended
                picture = self._picture_of([thread])
                if picture.thread(thread):
                    pictures.append(picture)

    def stack(self, thread: int) -> Thread:
        if thread == self.threads[0] or thread in self.samples:
            crash = self.capture(thread).crash
            return Thread(thread, crash.thread_name, crash.frames, crash.python_frames)
        return next(other for other in self.capture(self.threads[0]).crash.other_threads if other.id == thread)

    def capture(self, thread: int) -> Capture:
        """With this thread as the record's. If it runs, only the frames that all its samples share are left."""
        if thread not in self._captures:
            is_sampled = len(self.samples.get(thread, ())) > 1
            for _ in range(_MOST_READINGS if is_sampled else 1):
                capture = Capture(self.picture.with_first(thread), Crash(Kind.HANG))
                capture.run(self._unwinder, self.picture.python_stacks)
                if not _lacks_model_line(capture.crash):
                    break
            capture.crash.process.directory = self.directory
            if is_sampled:
                self._keep_shared_frames(capture, self.samples[thread])
            self._captures[thread] = capture
        return self._captures[thread]

    def _keep_shared_frames(self, capture: Capture, pictures: list[Picture]) -> None:
        try:
            keep_shared_frames(capture.crash, capture.node_depth, pictures, self._unwinder)
        except (GdbFailure, Unreadable) as error:
            _log.debug("the samples could not be compared", exc_info=True)
            capture.crash.notes.append(f"The stack is of one moment only, as the other samples failed: {error}")


def _lacks_model_line(crash: Crash) -> bool:
    """An interpreter runs on while it is read. It may be caught between two nodes, or at one that no line made."""
    if crash.node:
        return crash.node.source is None and not crash.node.suspected
    return any("node is unreadable" in note for note in crash.notes)


def sample_running_threads(subjects: list[Subject]) -> None:
    for subject in subjects:
        subject.choose_threads_to_sample()
    running = [subject for subject in subjects if subject.samples]
    deadline = time.monotonic() + _SAMPLING_SECONDS
    for taken in range(1, _SAMPLES):
        if not running or (taken >= _FEWEST_SAMPLES and time.monotonic() > deadline):
            return
        time.sleep(random.uniform(0, _LONGEST_GAP))
        for subject in running:
            subject.sample()
