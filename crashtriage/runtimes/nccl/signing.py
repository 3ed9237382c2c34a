"""A collective's timeout is reported by a watchdog, whose stack is the same for every cause."""

from crashtriage.model.crash import Crash
from crashtriage.model.enums import Component
from crashtriage.runtimes.nccl.lines import RAISED_BY_WATCHDOG
from crashtriage.signature.evidence import Evidence, Scheme
from crashtriage.signature.stack import StackReading
from crashtriage.text.patterns import lazy

_COLLECTIVES = Scheme(b"the collectives that timed out", "the collectives that timed out and their sizes", ": ")
_UNKNOWN = _COLLECTIVES._replace(words="a timeout alone does not tell one cause from another")
_COLLECTIVE = lazy(r"OpType=(\w+)(?:, NumelIn=(\d+))?")
_SMALLEST_TELLING_SIZE = 100  # barriers and counters have a few elements, in every program
_GENERAL_ERROR = lazy(r"NCCL [Ee]rror.{0,200}?(unhandled \w+ error|internal error|invalid usage|remote process exited)")


def evidence(crash: Crash, stack: StackReading) -> Evidence | None:
    message = (crash.exception and crash.exception.message) or ""
    if crash.gpu or "NCCL" not in message:
        return None
    if "Watchdog caught collective operation timeout" in message or "watchdog got stuck" in message:
        collectives = sorted(set(_COLLECTIVE.findall(message)))
        title = " against ".join(dict.fromkeys(name for name, _ in collectives)) or "the watchdog is stuck"
        is_telling = any(int(size[:12] or 0) >= _SMALLEST_TELLING_SIZE for _, size in collectives)
        tokens = [f"{name} {size}" for name, size in collectives] if is_telling else []
        scheme = _COLLECTIVES if tokens else _UNKNOWN
        return Evidence(scheme, tokens, title, "NCCL timeout", Component.NCCL, stack_is_innocent=True, family="")
    if message.startswith(RAISED_BY_WATCHDOG):
        scheme = _UNKNOWN._replace(words="the watchdog passes on errors of every kind")
        return Evidence(scheme, [], "passed on by the watchdog", "NCCL error", Component.NCCL, stack_is_innocent=True)
    if general := _GENERAL_ERROR.search(message):
        scheme = _UNKNOWN._replace(words="NCCL gives this error for many causes")
        return Evidence(scheme, [], general[1], "NCCL error", Component.NCCL, stack_is_innocent=True)
    return None
