"""When one rank of a job dies or stalls, the others fail too, with errors that say only that."""

from crashtriage.model.crash import Crash
from crashtriage.model.job import RankStatus
from crashtriage.rules.runtime import VICTIM_ERRORS
from crashtriage.signature.stackless import failure_text


def is_victim(crash: Crash) -> bool:
    if crash.signal not in (None, "SIGABRT") or crash.gpu:
        return crash.signal == "SIGTERM"
    text = failure_text(crash)
    return any(error in text for error in VICTIM_ERRORS)


def status_of_failed_rank(crash: Crash) -> RankStatus:
    return RankStatus.VICTIM if is_victim(crash) else RankStatus.FAILED
