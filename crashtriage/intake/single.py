"""One input, whatever it holds, into the store."""

import codecs
import io
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from crashtriage.common.errors import UserError
from crashtriage.intake.pairs import UnpairedCore, cpu_half, join
from crashtriage.intake.rank_logs import add_job
from crashtriage.model.crash import Crash
from crashtriage.pipeline import sign_and_store
from crashtriage.process.cores.options import CoreOptions
from crashtriage.process.cores.sniff import HEAD_SIZE, content_of, damage_in, unpacked
from crashtriage.process.gpu.core_file import is_gpu_core
from crashtriage.store.records import SignedCrash
from crashtriage.store.store import Store
from crashtriage.text.reader import add_log, read_text

if TYPE_CHECKING:
    from crashtriage.process.debugger.unwinder import Unwinder

STDIN = "-"
_SNIFFED = 4096


@dataclass
class Result:
    crashes: list[SignedCrash] = field(default_factory=list)
    error: str | None = None
    half: UnpairedCore | None = None


def with_halves_joined(results: Iterable[tuple[str, Result]], store: Store) -> Iterator[tuple[str, Result]]:
    """Store the crashes that waited for their other half. To keep their order, the results after one wait too."""
    waiting: list[tuple[str, Result]] = []
    for path, result in results:
        if waiting or result.half:
            waiting.append((path, result))
        else:
            yield path, result
    halved = [(result, result.half) for _, result in waiting if result.half]
    for (result, _), crash in zip(halved, join([half for _, half in halved]), strict=True):
        result.crashes = [sign_and_store(store, crash)] if crash else []
    yield from waiting


def _is_binary(head: bytes) -> bool:
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return False
    return b"\0" in head or head.decode(errors="replace").count("\ufffd") > len(head) // 8


class Analyser:
    """Keeps one gdb, and the symbol tables that it has read, from one core to the next."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._unwinder: Unwinder | None = None

    def analyse(self, path: str, options: CoreOptions) -> Result:
        try:
            with open(0 if path == STDIN else path, "rb", closefd=path != STDIN) as file:
                crashes = self._crashes(file, options)
        except UserError as error:
            return Result(error=str(error))
        except OSError as error:
            return Result(error=f"{error.strerror}. Check the path and its permissions.")
        except Exception as error:
            return Result(error=f"could not be read ({error!r}). If the file is whole, this is a bug in crashtriage.")
        if isinstance(crashes, UnpairedCore):
            crashes.crash.source = path
            return Result(half=crashes)
        for crash in crashes:
            crash.source = path
        return Result([sign_and_store(self._store, crash) for crash in crashes])

    def _crashes(self, file: io.BufferedReader, options: CoreOptions) -> list[Crash] | UnpairedCore:
        with unpacked(file) as stream:
            head = stream.peek(HEAD_SIZE)[:_SNIFFED]
            if damage := not head and damage_in(stream):
                raise UserError(f"its compression is damaged ({damage}). Copy it again.")
            if not head:
                raise UserError("it is empty. If it should be a core, see: crashtriage doctor")
            if is_gpu_core(head):
                return _gpu_core(stream, os.fstat(file.fileno()).st_mtime, options)
            if content_of(head) != "text":
                return self._core(stream, os.fstat(file.fileno()).st_mtime, options)
            crashes = read_text(stream)
            if not crashes and (damage := damage_in(stream)):
                raise UserError(
                    f"its compression is damaged ({damage}), and the part before shows no crash. Copy it again."
                )
            if not crashes and _is_binary(head):
                raise UserError("it is neither a core nor UTF-8 text. Give a core, a log or a pasted trace.")
            if crashes and isinstance(file.name, str):
                add_job(crashes, file.name, os.fstat(file.fileno()).st_mtime)
            return crashes

    def _core(self, stream: io.BufferedReader, modified: float, options: CoreOptions) -> list[Crash] | UnpairedCore:
        from crashtriage.process.debugger.unwinder import Unwinder

        self._unwinder = self._unwinder or Unwinder()
        self._unwinder.start()
        from crashtriage.process.cores.analysis import analyse_core
        from crashtriage.process.cores.unpack import plain_core

        with plain_core(stream) as core:
            crash = analyse_core(core, modified, options, self._unwinder)
            return cpu_half(crash, core) if crash.gpu else [crash]

    def close(self) -> None:
        if self._unwinder:
            self._unwinder.close()


def _gpu_core(stream: io.BufferedReader, modified: float, options: CoreOptions) -> UnpairedCore:
    from crashtriage.process.cores.unpack import plain_core
    from crashtriage.process.gpu.analysis import analyse_gpu_core

    with plain_core(stream) as core:
        crash, header = analyse_gpu_core(core, modified)
    if options.log:
        with open(options.log, "rb") as log:
            add_log(crash, log)
    return UnpairedCore(crash, header)
