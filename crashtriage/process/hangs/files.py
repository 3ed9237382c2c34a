"""Waits on files: pipes, sockets, terminals and locks, and the processes at their other ends."""

import os
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from crashtriage.memory.protocols import Unreadable
from crashtriage.memory.reader import Reader
from crashtriage.model.hang import Awaited, Wait
from crashtriage.process.elf.address_space import AddressSpace
from crashtriage.process.hangs.system_calls import CallKind, SystemCall
from crashtriage.process.launch import procfs

_POLLED = struct.Struct("<ihh")
_MOST_POLLED = 64


class _Opener(NamedTuple):
    pid: int
    mode: int  # O_RDONLY, O_WRONLY or O_RDWR
    has_lock: bool


def _openers(path: str) -> Iterator[_Opener]:
    """Among the processes that we may look into. Names are compared, as `stat` would hang on a dead mount."""
    for pid in sorted(int(name) for name in os.listdir("/proc") if name.isdigit()):
        for descriptor, target in procfs.open_files(pid).items():
            if target == path:
                details = procfs.fields(pid, f"fdinfo/{descriptor}")
                yield _Opener(pid, int(details.get("flags", "0"), 8) & os.O_ACCMODE, "lock" in details)


def file_wait(pid: int, call: SystemCall, space: AddressSpace) -> tuple[Wait, list[int]]:
    """The wait, and the processes that could end it."""
    files = procfs.open_files(pid)
    if call.kind is CallKind.POLL:
        paths = [files.get(descriptor, "") for descriptor in _polled(call, space)]
        if not paths or not all(path.startswith("pipe:") for path in paths):
            return Wait(Awaited.EVENTS), []
        return Wait(Awaited.PIPE, "input"), _other_ends(paths[0], os.O_RDONLY)
    path = files.get(call.arguments[0], "")
    if call.kind in (CallKind.FLOCK, CallKind.FCNTL):
        return Wait(Awaited.FILE_LOCK, path or None), _lockers(path)
    if path.startswith("socket:"):
        return Wait(Awaited.SOCKET), []
    if path.startswith(("/dev/pts/", "/dev/tty")):
        return Wait(Awaited.TERMINAL, path), []
    if path.startswith("pipe:") or Path(f"/proc/{pid}/fd/{call.arguments[0]}").is_fifo():
        if call.kind is CallKind.READ:
            return Wait(Awaited.PIPE, "input"), _other_ends(path, os.O_RDONLY)
        return Wait(Awaited.PIPE, "room"), _other_ends(path, os.O_WRONLY)
    return Wait(Awaited.EVENTS), []


def _polled(call: SystemCall, space: AddressSpace) -> list[int]:
    address, count = call.arguments[:2]
    with suppress(Unreadable):
        entries = space.read(address, min(count, _MOST_POLLED) * _POLLED.size)
        return [descriptor for descriptor, _, _ in _POLLED.iter_unpack(entries)]
    return []


def _other_ends(pipe: str, own_mode: int) -> list[int]:
    return list(dict.fromkeys(opener.pid for opener in _openers(pipe) if opener.mode != own_mode))


def _lockers(path: str) -> list[int]:
    """/proc/locks would name the process that took the lock, which may have left it to a child."""
    return list(dict.fromkeys(opener.pid for opener in _openers(path) if opener.has_lock))


def lock_file_wait(pid: int, path: str) -> tuple[Wait, list[int]]:
    """For a thread that polls. The file may carry a lock of the kernel's, or be the lock just by being there."""
    path = os.path.realpath(os.path.join(procfs.directory(pid) or "/", path))
    if lockers := _lockers(path):
        return Wait(Awaited.FILE_LOCK, path), lockers
    makers = list(dict.fromkeys(opener.pid for opener in _openers(path) if opener.pid != pid))
    is_held_here = path in procfs.open_files(pid).values()
    return Wait(Awaited.LOCK_FILE, path, holder_is_gone=not makers and not is_held_here), makers


def opening_wait(pid: int, call: SystemCall, space: AddressSpace) -> Wait:
    """Opening a named pipe waits until its other end is opened too."""
    with suppress(Unreadable, OSError):
        path = os.fsdecode(Reader(space, space).c_string(call.arguments[1]))
        if Path(procfs.directory(pid) or "/", path).is_fifo():
            return Wait(Awaited.PIPE, path)
    return Wait(Awaited.EVENTS)
