"""NCCL in text: which collective each rank was waiting in, and the reason behind a general error."""

from crashtriage.model.crash import Crash, Thrown
from crashtriage.text.hooks import Surroundings
from crashtriage.text.patterns import lazy

RAISED_BY_WATCHDOG = "Exception raised from ncclCommWatchdog"  # it passes on an error that was printed earlier
TIMEOUT = "NCCL timeout"
# [Rank 7] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=80078, OpType=BROADCAST, NumelIn=5056, ...
_WAIT = lazy(
    r"(?:\[Rank \d+\] )?Watchdog caught collective operation timeout: WorkNCCL\((.{0,200}?)(?:, Timeout\(.*|$)"
)
_LAST_ERROR = lazy(r"\nLast error: ?\n?(\S.{0,500})")
_MOST_COLLECTIVES = 8


def amend(crash: Crash, around: Surroundings) -> None:
    if crash.exception is None and crash.gpu is None and (raised := around.lines_with(RAISED_BY_WATCHDOG)):
        crash.exception = Thrown("NCCL error", raised[0].strip())
    thrown = crash.exception
    if thrown is None or not thrown.message:
        return
    if thrown.type == TIMEOUT:
        waits: dict[str, str] = {}
        for wait in filter(None, map(_WAIT.search, around.lines_with("Watchdog caught"))):
            waits.setdefault(wait[1], wait[0])
        thrown.message = "\n".join(list(waits.values())[:_MOST_COLLECTIVES]) or thrown.message
    elif "NCCL error" in thrown.message and (last := _LAST_ERROR.search(around.text)) and last[1] not in thrown.message:
        thrown.message += f"\n{last[1]}"
