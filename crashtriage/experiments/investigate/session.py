"""One investigation: wait for the failure, pursue the most telling inquiries, and store what was learned."""

import logging
import signal
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from crashtriage.common.markup import counted, plain
from crashtriage.experiments.investigate.bench import UNCHANGED, Bench, OutOfTime, Plan
from crashtriage.experiments.investigate.lab import RUNS_IF_IN_DOUBT, Laboratory
from crashtriage.pipeline import sign_and_store
from crashtriage.rules.experiments import Inquiry
from crashtriage.rules.folders import runtime_modules
from crashtriage.store.records import SignedCrash
from crashtriage.store.store import Store

__all__ = ["Investigation", "Plan", "investigate"]

INTERRUPTED = 128 + signal.SIGINT
_RUNS_TO_WAIT = 10  # for a first failure; one that comes every third time is missed in under 2% of cases
_FIRST_RUNS = 2
_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_log = logging.getLogger(__name__)


@dataclass
class Investigation:
    status: int  # of the first run that failed, or INTERRUPTED
    signed: SignedCrash | None  # the record, if there was a failure to record


def investigate(plan: Plan, tell: Callable[[str], None]) -> Investigation:
    with tempfile.TemporaryDirectory(prefix="crashtriage-", ignore_cleanup_errors=True) as folder:
        return _Session(Bench(plan, Path(folder)), tell).run()


class _Session:
    def __init__(self, bench: Bench, tell: Callable[[str], None]) -> None:
        self._bench, self._tell = bench, tell
        self._lab: Laboratory | None = None
        self._passes = 0

    def run(self) -> Investigation:
        bench, note = self._bench, None
        with _handling(signal.default_int_handler):
            try:
                self._experiment()
            except KeyboardInterrupt:
                bench.is_interrupted = True
            except OutOfTime:
                note = f"The budget was spent after {counted(bench.runs, 'run')}. A higher --budget may tell more."
            except Exception as error:
                if bench.first is None:
                    raise
                _log.debug("the investigation failed", exc_info=True)
                note = f"The investigation could not be finished: {error!r}"
        if bench.is_interrupted:
            note = f"The investigation was interrupted after {counted(bench.runs, 'run')}."
        with _handling(signal.SIG_IGN):  # a second Ctrl-C must not lose the record
            return Investigation(INTERRUPTED if bench.is_interrupted else bench.status, self._store(note))

    def _store(self, note: str | None) -> SignedCrash | None:
        first = self._bench.first
        if first is None:
            if note:
                self._tell(f"{note} No run had failed.")
            return None
        crash = self._lab.crash if self._lab else first.crash
        crash.notes += filter(None, [note])
        return sign_and_store(Store(), crash, self._lab.signed_as if self._lab else None)

    def _experiment(self) -> None:
        self._wait_for_a_failure()
        if self._bench.first is None:
            return
        lab = self._lab = Laboratory(self._bench, self._bench.first, self._passes)
        lab.repeat_unchanged(_FIRST_RUNS)
        waiting = [inquiry for module in runtime_modules("experiments") for inquiry in module.INQUIRIES]
        while lab.crash.finding is None and (inquiry := _most_telling(waiting, lab)):
            was_flaky = lab.is_flaky
            self._pursue(inquiry, lab)
            # A search that found the failure flaky took single passes at their word, so it gets another turn.
            if lab.is_flaky == was_flaky or not inquiry.is_a_search:
                waiting.remove(inquiry)
        if lab.crash.finding is None and lab.has_unexplained_pass:
            lab.repeat_unchanged(RUNS_IF_IN_DOUBT)

    def _pursue(self, inquiry: Inquiry, lab: Laboratory) -> None:
        _log.debug("pursuing %s.%s", inquiry.pursue.__module__, inquiry.pursue.__name__)
        try:
            inquiry.pursue(lab)
        except OutOfTime:
            raise
        except Exception as error:  # one inquiry must not cost the others, or the record
            _log.debug("an inquiry failed", exc_info=True)
            lab.crash.notes.append(f"An experiment could not be finished: {error!r}")
            self._bench.time_left()  # the end of the budget may be why

    def _wait_for_a_failure(self) -> None:
        while (result := self._bench.run(UNCHANGED)).passed:
            self._passes += 1
            if self._passes == _RUNS_TO_WAIT:
                self._tell(f"the command passed in all {self._passes} runs, so there is nothing to investigate.")
                return
        if result.case is None:
            self._tell(
                f"the command {plain(result.description)}. That is no crash, so there is nothing to investigate. "
                "To see its output, use `crashtriage run`."
            )


def _most_telling(inquiries: list[Inquiry], lab: Laboratory) -> Inquiry | None:
    ranks = {inquiry: rank for inquiry in inquiries if (rank := inquiry.rank(lab)) is not None}
    return min(ranks, key=ranks.__getitem__, default=None)


@contextmanager
def _handling(handler: Callable[..., object] | signal.Handlers) -> Iterator[None]:
    """Signals that are ignored, as under nohup, stay so."""
    with ExitStack() as cleanup:
        for number in _ENDING_SIGNALS:
            if signal.getsignal(number) is not signal.SIG_IGN:
                cleanup.callback(signal.signal, number, signal.signal(number, handler))
        yield
