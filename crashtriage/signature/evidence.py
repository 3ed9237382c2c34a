"""What a signature is made of."""

import hashlib
from dataclasses import dataclass
from typing import NamedTuple

from crashtriage.model.enums import Component

_PREFIX = "ct1-"


class Scheme(NamedTuple):
    """A kind of evidence. People paste ids into trackers, so `key` never changes; the other fields may."""

    key: bytes  # hashed, and never shown
    words: str  # "Signed by ..."
    joint: str = " in "  # between the signal and the evidence, in a title


NATIVE_FRAMES = Scheme(b"the native frames", "the native frames")
ASSERTION = Scheme(b"the assertion's site", "the assertion's site", ": ")
ERROR = Scheme(b"the error's type and wording", "the error's type and wording", ": ")
LAYERS = Scheme(b"the compiler's step and its operators", "the compiler's step and its operators")
PYTHON_FRAMES = Scheme(b"the Python frames", "the Python frames")
STEP = Scheme(b"the compiler's step", "the compiler's step")


@dataclass
class Evidence:
    """A runtime's `signing.py` may return this from `evidence(crash, stack)`, and so go before the native frames."""

    scheme: Scheme
    tokens: list[str]  # with none, the crash gets no id, and the scheme's words say why
    title: str
    lead: str | None = None  # starts the title, in place of the signal
    component: Component | None = None  # in place of the one that the stack shows
    stack_is_innocent: bool = False  # no frame is to blame, as when a GPU's fault is reported late
    function: str | None = None  # the blamed code's true name, where its symbol is one that other code has too
    family: str | None = None  # hashed in place of the manner of the failure; "" gives all its forms one id


def signature_id(evidence: Evidence, family: str) -> str:
    parts = [text.encode(errors="replace") for text in (family, *evidence.tokens)]
    return _PREFIX + hashlib.sha256(b"\0".join([evidence.scheme.key, *parts])).hexdigest()[:12]
