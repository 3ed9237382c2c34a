"""Worker processes. A worker's death costs one input at most."""

import gc
import multiprocessing
import os
import signal
from collections import deque
from collections.abc import Callable, Container, Generator
from contextlib import closing, suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

import msgspec

from crashtriage.intake.single import Analyser, Result
from crashtriage.process.cores.options import CoreOptions
from crashtriage.store.store import Store

_FORK = multiprocessing.get_context("fork")
_RESULT = msgspec.msgpack.Decoder(Result)
_DIED = "the process that read it died, perhaps for lack of memory. Try it alone, with --jobs 1."


def _serve(
    connection: Connection, parents_end: Connection, paths: list[str], options: CoreOptions, store: Store
) -> None:
    parents_end.close()
    gc.freeze()  # a caller's objects may be millions, and looking at them would copy their pages
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # numpy would start a thread a processor
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends it, once, so that its clean-up is not cut short
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(EOFError, KeyboardInterrupt, ConnectionError), closing(Analyser(store)) as analyser:
        while (index := connection.recv()) is not None:
            result = analyser.analyse(paths[index], options)
            result.error = result.error and result.error.encode(errors="backslashreplace").decode()
            connection.send_bytes(msgspec.msgpack.encode(result))


def analyse_all(
    paths: list[str], options: CoreOptions, store: Store, jobs: int, meanwhile: Callable[[], object]
) -> Generator[tuple[str, Result], None, None]:
    """In the order given. `meanwhile` is called while the workers read their first inputs."""
    tasks = deque(range(len(paths)))
    busy: dict[Connection, int] = {}
    finished: dict[int, bytes] = {}
    workers: dict[Connection, BaseProcess] = {}

    def assign(connection: Connection | None) -> None:
        if tasks and connection is None:
            connection, theirs = _FORK.Pipe()
            workers[connection] = _FORK.Process(target=_serve, args=(theirs, connection, paths, options, store))
            workers[connection].start()
            theirs.close()
        if tasks and connection:
            busy[connection] = tasks.popleft()
            with suppress(ConnectionError):
                connection.send(busy[connection])

    try:
        for _ in range(jobs):
            assign(None)
        meanwhile()
        for wanted, path in enumerate(paths):
            while wanted not in finished:
                for connection in [ready for ready in wait(list(busy)) if isinstance(ready, Connection)]:
                    index = busy.pop(connection)
                    try:
                        finished[index] = connection.recv_bytes()
                        assign(connection)
                    except (EOFError, ConnectionError):
                        finished[index] = msgspec.msgpack.encode(Result(error=_DIED))
                        assign(None)
            yield path, _RESULT.decode(finished.pop(wanted))
    finally:
        _end(workers, busy)


def _end(workers: dict[Connection, BaseProcess], busy: Container[Connection]) -> None:
    """A signal alone is not enough: Python misses one that comes just as it starts to wait for the next input."""
    for connection, worker in workers.items():
        if connection in busy:
            worker.terminate()
        with suppress(ConnectionError):
            connection.send(None)
        connection.close()
    for worker in workers.values():
        worker.join()
