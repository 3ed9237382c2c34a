"""What several looks at a running process showed."""

from __future__ import annotations

from dataclasses import dataclass, field

from crashtriage.model.enums import Word


class HangKind(Word):
    DEADLOCK = "deadlock"
    BUSY = "busy"  # it computes, and every sample is under one call
    WAITING = "waiting"
    PROGRESS = "progress"  # not hung at all


class Awaited(Word):
    MUTEX = "mutex"
    RWLOCK = "read-write lock"
    GIL = "GIL"
    PYTHON_LOCK = "Python lock"
    CONDITION = "condition"  # or a semaphore, an event or a queue: nobody owns it
    THREAD = "thread"  # for it to end
    CHILD = "child"
    PIPE = "pipe"
    SOCKET = "socket"
    TERMINAL = "terminal"
    FILE_LOCK = "file lock"  # the kernel keeps it, so it ends with its holder
    LOCK_FILE = "lock file"  # for it to disappear, which it does not if its maker was killed
    GPU = "GPU"
    COLLECTIVE = "collective"
    SLEEP = "sleep"
    EVENTS = "events"  # in poll, select or the like
    DEVICE = "device"  # a disk, a network file system or a driver, in a call that no signal ends
    CONTINUE = "SIGCONT"  # it is stopped


LOCKS = (Awaited.MUTEX, Awaited.RWLOCK, Awaited.PYTHON_LOCK)  # those that one thread of a process takes from another


class Progress(Word):
    """Each follows "it"."""

    ENDED = "ended meanwhile"
    COUNTS_DOWN = "advances in a loop over a range"
    WRITES = "writes output"
    READS = "reads data"
    STARTS_PROCESSES = "starts new processes"
    IS_WOKEN = "gets what it waits for"
    TAKES_TURNS = "computes and rests by turns"
    MOVES = "goes from one wait to another"
    CHANGES = "changes its variables between waits"


@dataclass
class Wait:
    """One thread, and what it waits for."""

    awaited: Awaited | None = None  # None if it runs, or if that is unknown
    wants: str | None = None  # a lock's name, a path or a collective; of a pipe, "input" or "room"
    holds: str | None = None  # what the thread before it in the list wants
    function: str | None = None  # the innermost that is no lock wrapper
    source: str | None = None  # its file:line
    is_own_code: bool = False  # the user wrote that function
    pid: int | None = None
    process: str | None = None
    thread_id: int | None = None
    thread_name: str | None = None
    holder: int | None = None  # the id of the thread or process that it waits for
    holder_name: str | None = None  # of a process
    holder_is_gone: bool = False


@dataclass
class Hang:
    kind: HangKind
    samples: int = 0
    seconds: float = 0.0  # from the first sample to the last
    processors: float = 0.0  # how many the process kept busy meanwhile
    # Each waits for the next. A deadlock's last waits for its first; otherwise the last is the record's thread.
    waits: list[Wait] = field(default_factory=list)
    progress: Progress | None = None  # the sign of it
    longest_pause: float = 0.0  # of any process, in seconds
