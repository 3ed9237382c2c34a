"""Serve a snapshot to gdb over its remote protocol, for when `ulimit -f` forbids files even in memory.

The packets are those of the appendix "GDB Remote Serial Protocol" in gdb's manual.
"""

import os
import re
import threading
import tty
from contextlib import suppress

from crashtriage.process.debugger.snapshot import Snapshot
from crashtriage.process.elf.architecture import Architecture
from crashtriage.process.elf.process_state import ThreadState

EXECUTABLE = "target:/stand-in"
# $m7ffe0010,40#9a
_PACKET = re.compile(rb"\$([^#]*)#..", re.DOTALL)
_RESERVED = re.compile(rb"[#$}*]")
_LARGEST_PIECE = 4096
_STATUS_SIZE, _FILE_SIZE_AT = 64, 28
_FIXED_ANSWERS = {
    "?": b"T05thread:1;",
    "qC": b"QC1",
    "qsThreadInfo": b"l",
    "qAttached": b"1",
    "qSupported": b"PacketSize=4000",
    "vFile:setfs": b"F0",
    "vFile:close": b"F0",
}


class RemoteSnapshot:
    """gdb connects to `terminal`."""

    def __init__(self, snapshot: Snapshot, threads: list[ThreadState], architecture: Architecture) -> None:
        self._snapshot, self._threads, self._architecture = snapshot, threads, architecture
        self._executable = snapshot.executable()
        self._selected = 0
        self._our_end, self._gdbs_end = os.openpty()
        tty.setraw(self._gdbs_end)
        self.terminal = os.ttyname(self._gdbs_end)
        threading.Thread(target=self._serve, daemon=True).start()

    def close(self) -> None:
        """The serving thread ends once gdb has let go too."""
        os.close(self._gdbs_end)

    def _serve(self) -> None:
        received = b""
        with suppress(OSError), open(self._our_end, "wb") as answers:
            while data := os.read(self._our_end, _LARGEST_PIECE):
                received += data
                while packet := _PACKET.search(received):
                    received = received[packet.end() :]
                    answer = self._answer(packet[1].decode(errors="replace"))
                    answers.write(b"+$%s#%02x" % (answer, sum(answer) % 256))
                    answers.flush()

    def _answer(self, request: str) -> bytes:
        """An empty one tells gdb that the request is not supported."""
        for start, answer in _FIXED_ANSWERS.items():
            if request == start or request.startswith(f"{start}:"):
                return answer
        if request.startswith("vFile:"):
            return self._file_answer(*request.removeprefix("vFile:").split(":", 1))
        if request == "qfThreadInfo":
            return b"m" + b",".join(b"%x" % thread.id for thread in self._threads)
        if request == "g":
            return self._registers()
        if request.startswith("m"):
            address, size = (int(number, 16) for number in request[1:].split(","))
            return self._snapshot.memory(address, size).hex().encode() or b"E01"
        if request.startswith("Hg"):
            self._selected = max(int(request[2:], 16), 1) - 1
        return b"OK" if request.startswith(("H", "T", "D")) else b""

    def _registers(self) -> bytes:
        values = self._snapshot.plain(self._threads[self._selected]).registers
        words = [values.get(name, 0).to_bytes(8, "little") for name in self._architecture.remote_registers]
        return b"".join(words).hex().encode()

    def _file_answer(self, operation: str, arguments: str) -> bytes:
        if operation == "open":
            path = bytes.fromhex(arguments.partition(",")[0]).decode(errors="replace")
            return b"F1" if f"target:{path}" == EXECUTABLE else b"F-1,2"
        if operation == "fstat":
            status = bytes(_FILE_SIZE_AT) + len(self._executable).to_bytes(8, "big")
            return _with_data(status.ljust(_STATUS_SIZE, b"\0"))
        if operation == "pread":
            _, size, offset = (int(number, 16) for number in arguments.split(","))
            return _with_data(self._executable[offset : offset + min(size, _LARGEST_PIECE)])
        return b""


def _with_data(data: bytes) -> bytes:
    return b"F%x;" % len(data) + _RESERVED.sub(lambda byte: bytes([ord("}"), byte[0][0] ^ 0x20]), data)
