"""What /proc says of a running process."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from crashtriage.memory.protocols import Unreadable
from crashtriage.process.elf import format as elf
from crashtriage.process.elf.address_space import Mapping
from crashtriage.process.elf.architecture import host_architecture
from crashtriage.process.elf.live_files import live_locator
from crashtriage.process.elf.modules import load_address_space
from crashtriage.process.elf.originals import Originals
from crashtriage.process.elf.process_state import ProcessState, SignalInfo, ThreadState

_ARGUMENTS_SPAN = slice(45, 47)  # arg_start and arg_end, in proc_pid_stat(5)


def read(pid: int, name: str) -> bytes:
    """Empty once the process is gone."""
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        return b""


def fields(pid: int, name: str) -> dict[str, str]:
    """Of a file with a "name: value" on each line."""
    lines = (line.partition(":") for line in os.fsdecode(read(pid, name)).split("\n"))
    return {name: value.strip() for name, _, value in lines}


def status(pid: int) -> dict[str, str]:
    return fields(pid, "status")


def name(pid: int) -> str:
    return os.fsdecode(read(pid, "comm")).strip()


def inner_id(thread: int) -> int:
    """As the thread's own pid namespace numbers it."""
    return int(status(thread).get("NSpid", str(thread)).split()[-1])


def directory(pid: int) -> str | None:
    with suppress(OSError):
        return os.readlink(f"/proc/{pid}/cwd")
    return None


def open_files(pid: int) -> dict[int, str]:
    files = {}
    with suppress(OSError):
        for entry in os.scandir(f"/proc/{pid}/fd"):
            with suppress(FileNotFoundError):
                files[int(entry.name)] = os.readlink(entry)
    return files


def words(data: bytes) -> list[str]:
    """Split `cmdline` or `environ`."""
    return os.fsdecode(data).removesuffix("\0").split("\0") if data else []


def variables(environ: bytes) -> dict[str, str]:
    return {name: value for name, _, value in (word.partition("=") for word in words(environ)) if name}


def own_environment() -> dict[str, str]:
    """As crashtriage was started: Python adds LC_CTYPE to os.environ."""
    return variables(read(os.getpid(), "environ"))


def replace_own_arguments(name: bytes) -> None:
    """What `ps` and `pkill -f` see of this process."""
    with suppress(OSError, ValueError), open("/proc/self/mem", "r+b", buffering=0) as memory:
        start, end = map(int, _stat(os.getpid())[_ARGUMENTS_SPAN])
        size = end - start
        os.pwrite(memory.fileno(), name[: size - 1].ljust(size, b"\0")[:size], start)


def _in_mask(fields: dict[str, str], mask: str, number: int) -> bool:
    return bool(int(fields.get(mask, "0"), 16) >> (number - 1) & 1)


def takes_default_action(thread: int, number: int) -> bool:
    """False if the signal is caught or ignored, and also where that is unknown: gVisor shows no masks."""
    fields = status(thread)
    return "SigCgt" in fields and not _in_mask(fields, "SigCgt", number) and not _in_mask(fields, "SigIgn", number)


def is_pending(pid: int, number: int) -> bool:
    return _in_mask(status(pid), "ShdPnd", number)


def threads(pid: int) -> list[int]:
    try:
        return sorted(map(int, os.listdir(f"/proc/{pid}/task")), key=lambda thread: (thread != pid, thread))
    except OSError:
        return []


def _stat(pid: int, name: str = "stat") -> list[bytes]:
    """The fields after the name, which may hold spaces."""
    return read(pid, name).rpartition(b")")[2].split()


def processor_seconds(thread: int) -> float:
    return sum(map(int, _stat(thread, f"task/{thread}/stat")[11:13])) / os.sysconf("SC_CLK_TCK")


def flags(pid: int) -> int:
    return sum(map(int, _stat(pid)[6:7]))


def start_time(pid: int) -> float:
    since_boot = sum(map(int, _stat(pid)[19:20])) / os.sysconf("SC_CLK_TCK")
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + since_boot


def state(thread: int) -> str:
    """The letter that `ps` shows. A thread that is gone counts as a zombie."""
    fields = _stat(thread, f"task/{thread}/stat")
    return fields[0].decode() if fields else "Z"


def has_idle_processor() -> bool:
    with suppress(OSError, ValueError, IndexError), open("/proc/loadavg") as file:
        return int(file.read().split()[3].partition("/")[0]) <= (os.cpu_count() or 1)  # the caller is one of them
    return True


def children(pid: int) -> list[int]:
    return [int(child) for thread in threads(pid) for child in read(pid, f"task/{thread}/children").split()]


def tree(root: int) -> list[int]:
    found = [root]
    for pid in found:
        found += children(pid)
    return found


def kill_all(pids: list[int]) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, signal.SIGKILL)


def parse_mapping(line: bytes) -> Mapping:
    span, permissions, offset, _, _, *path = line.split(maxsplit=5)
    start, end = (int(edge, 16) for edge in span.split(b"-"))
    flags = sum(
        flag for letter, flag in ((b"r", elf.PF_R), (b"w", elf.PF_W), (b"x", elf.PF_X)) if letter in permissions
    )
    return Mapping.named(start, end, flags, int(offset, 16), path[0] if path else b"")


def mappings(pid: int) -> list[Mapping]:
    return [parse_mapping(line) for line in read(pid, "maps").split(b"\n") if line]


class _ProcessMemory:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def read(self, address: int, size: int) -> bytes:
        try:
            data = os.pread(self._descriptor, size, address)
        except (OSError, OverflowError) as error:
            raise Unreadable from error
        if len(data) != size:
            raise Unreadable
        return data


def add_names(pid: int, thread: ThreadState) -> None:
    thread.name, thread.inner_id = os.fsdecode(read(pid, f"task/{thread.id}/comm")).strip(), inner_id(thread.id)


@contextmanager
def held_state(pid: int, held: list[ThreadState], info: SignalInfo | None) -> Iterator[ProcessState]:
    """Read through a held thread, since the main one may have exited."""
    thread = held[0].id
    for each in held:
        add_names(pid, each)
    mapped = mappings(thread)
    with open(f"/proc/{thread}/mem", "rb", buffering=0) as memory:
        space = load_address_space(_ProcessMemory(memory.fileno()), mapped, Originals(live_locator(thread, mapped)))
        arguments = words(read(thread, "cmdline"))
        yield ProcessState(host_architecture(), pid, name(pid), held, info, space, read(thread, "auxv"), arguments)
