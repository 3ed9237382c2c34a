"""Record a process that we did not start, and leave it running."""

import io
import os
from contextlib import closing, suppress
from pathlib import Path

from crashtriage.common.errors import UserError
from crashtriage.model.crash import Crash
from crashtriage.model.enums import Kind, Origin
from crashtriage.model.hang import HangKind, Progress
from crashtriage.model.job import RankStatus
from crashtriage.process.capture.environment import add_this_machine
from crashtriage.process.debugger.unwinder import Unwinder
from crashtriage.process.hangs.examination import Examination
from crashtriage.process.hangs.pause import paused
from crashtriage.process.launch import procfs, ptrace
from crashtriage.process.launch.monitor import MONITOR_NAME
from crashtriage.text.reader import add_log

WATCH_SECONDS = 3.0
_LOG_END = 2 << 20
_KERNEL_THREAD = 0x00200000  # PF_KTHREAD


def attach_to(wanted: int, seconds: float = WATCH_SECONDS) -> Crash:
    pid = _process_of(wanted)
    command = procfs.words(procfs.read(pid, "cmdline"))
    with closing(Unwinder()) as unwinder, Examination(unwinder) as examination:
        _check_permission(pid)
        examination.look([member for member in procfs.tree(pid) if member != os.getpid()], seconds)
        if not examination.subjects:
            ended = f"process {pid} ended before it could be examined, so it was not hung."
            raise UserError(next(iter(examination.notes), ended))
        crash, unflushed = examination.record(), examination.unflushed_output()
    crash.id, crash.origin, crash.command = os.urandom(8).hex(), Origin.ATTACH, command
    crash.notes += examination.notes
    if _is_healthy(crash):
        crash.kind = Kind.RUNNING
    add_this_machine(crash.environment)
    _add_output(crash, unflushed)
    return crash


def _add_output(crash: Crash, unflushed: bytes) -> None:
    """Output that goes to a file shows what a compiler was working on. Reading a pipe would take it from its reader."""
    streams = [Path(f"/proc/{crash.process.pid}/fd/{descriptor}") for descriptor in (1, 2)]
    ends = {}
    for stream in streams:
        with suppress(OSError):
            if stream.is_file():
                with stream.open("rb") as file:
                    file.seek(max(stream.stat().st_size - _LOG_END, 0))
                    ends[stream.readlink()] = file.read(_LOG_END)
    with suppress(UserError):  # it need not be text
        add_log(crash, io.BytesIO(b"\n".join(ends.values())), unflushed, False)


def _is_healthy(crash: Crash) -> bool:
    """A rank that only counts its attempts still holds the others up."""
    if crash.hang is None or crash.hang.kind is not HangKind.PROGRESS:
        return False
    others_wait = crash.job is not None and any(state.status is RankStatus.WAITING for state in crash.job.ranks)
    return not (others_wait and crash.hang.progress is Progress.CHANGES)


def _process_of(wanted: int) -> int:
    """`top -H` shows the ids of threads, so those do as well."""
    fields = procfs.status(wanted)
    if "Tgid" not in fields:
        raise UserError(
            f"there is no process {wanted} here. Find its id with `pgrep -af python`, in the same container."
        )
    pid = int(fields["Tgid"])
    if pid == os.getpid():
        raise UserError(f"process {pid} is this one, which cannot pause itself. Attach from another process.")
    if procfs.flags(pid) & _KERNEL_THREAD:
        raise UserError(f"{pid} is a thread of the kernel. Give the id of a program.")
    if all(procfs.state(thread) == "Z" for thread in procfs.threads(pid)):
        parent = fields["PPid"]
        raise UserError(
            f"process {pid} has ended, and its parent has not collected it. Try: crashtriage attach {parent}"
        )
    return pid


def _check_permission(pid: int) -> None:
    thread = next((thread for thread in procfs.threads(pid) if procfs.state(thread) != "Z"), pid)
    try:
        paused([thread], lambda registers, deadline: None)
    except PermissionError as error:
        raise UserError(f"process {pid} cannot be examined: {_refusal(pid)}") from error


def _refusal(pid: int) -> str:
    fields = procfs.status(pid)
    if tracer := int(fields.get("TracerPid", 0)):
        name = procfs.name(tracer)
        if name == MONITOR_NAME.decode():
            return "`crashtriage run` traces it already. Give that `--timeout S`, or `--no-trace` to attach later."
        return f"`{name}` (pid {tracer}) traces it already. Detach that first."
    scope, again = ptrace.yama_scope(), f"`sudo crashtriage attach {pid}`"
    if scope == 3:
        return "kernel.yama.ptrace_scope is 3, which forbids all tracing. Ask for 1, and a reboot."
    if os.geteuid() != 0:
        if set(fields.get("Uid", "").split()) != {str(os.geteuid())}:
            return f"it belongs to another user. Attach as that user, or with {again}."
        if scope:
            return f"kernel.yama.ptrace_scope is {scope}. Use {again}, or start it under `crashtriage run --timeout S`."
        if os.stat(f"/proc/{pid}/mem").st_uid != os.geteuid():
            return f"it has made itself undumpable, or has capabilities that you lack. Use {again}."
    return "ptrace is forbidden here. In Docker, add `--cap-add=SYS_PTRACE --security-opt seccomp=unconfined`."
