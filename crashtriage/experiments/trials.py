"""One run, judged against a signature. Trials are never stored."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum

from crashtriage.pipeline import sign
from crashtriage.process.launch.options import Launch, Outcome
from crashtriage.process.launch.supervisor import run_program
from crashtriage.store.records import SignedCrash


class Ending(Enum):
    """The values are what `git bisect run` takes for good, bad and skip."""

    SUCCESS = 0
    SAME = 1
    DIFFERENT = 125


@dataclass
class Trial:
    ending: Ending
    description: str
    signed: SignedCrash | None = None
    status: int = 0  # as a shell would give it
    output: bytes = b""  # of a failure that was no crash


def run_trial(launch: Launch, wanted: set[str], run: Callable[[Launch], Outcome] = run_program) -> Trial:
    outcome = run(launch)
    if outcome.interrupted:
        raise KeyboardInterrupt
    trial = _judge(outcome, wanted)
    trial.status, trial.output = outcome.status, outcome.output
    return trial


def _judge(outcome: Outcome, wanted: set[str]) -> Trial:
    crashes = [sign(crash) for crash in outcome.crashes]
    if same := next((signed for signed in crashes if signed.verdict.signature.id in wanted), None):
        return Trial(Ending.SAME, "the same crash", same)
    if crashes:
        signature = crashes[0].verdict.signature
        return Trial(
            Ending.DIFFERENT, f"a different failure ({signature.id or 'no signature'}, {signature.title})", crashes[0]
        )
    if outcome.status:
        return Trial(Ending.DIFFERENT, f"a different failure (exit status {outcome.status})")
    return Trial(Ending.SUCCESS, "success")
