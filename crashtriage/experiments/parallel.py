"""Trials side by side. Watching a program takes over a process's signals and children, so each gets its own."""

import multiprocessing
import signal
from multiprocessing.connection import Connection

from crashtriage.common.errors import UserError
from crashtriage.experiments.trials import Trial, run_trial
from crashtriage.process.launch.options import Launch


def run_trials(launches: list[Launch], wanted: set[str]) -> list[Trial]:
    if len(launches) == 1:
        return [run_trial(launches[0], wanted)]
    context = multiprocessing.get_context("fork")
    watchers, pipes = [], []
    try:
        for launch in launches:
            reading, writing = context.Pipe(duplex=False)
            watcher = context.Process(target=_watch, args=(launch, wanted, writing))
            watcher.start()
            writing.close()
            watchers.append(watcher)
            pipes.append(reading)
        return [_result(pipe) for pipe in pipes]
    finally:
        for watcher in watchers:
            watcher.terminate()  # which it passes on to its program
        for pipe in pipes:
            pipe.close()
        for watcher in watchers:
            watcher.join()


def _watch(launch: Launch, wanted: set[str], pipe: Connection) -> None:
    # Outside the trial, these should end this process without a traceback.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    try:
        pipe.send(run_trial(launch, wanted))
    except KeyboardInterrupt:
        return
    except (UserError, OSError) as error:
        pipe.send(error)


def _result(pipe: Connection) -> Trial:
    try:
        result: Trial | Exception = pipe.recv()
    except EOFError:
        raise KeyboardInterrupt from None  # its watcher was interrupted or killed
    if isinstance(result, Exception):
        raise result
    return result
