"""A node that refuses its operands says so in the same words in every model."""

from crashtriage.model.crash import Crash
from crashtriage.signature.evidence import ERROR, Evidence
from crashtriage.signature.stack import StackReading
from crashtriage.signature.stackless import generalised, headline, is_thrown
from crashtriage.text.patterns import lazy

_ABOUT_OPERANDS = lazy(r"(?i)shape|dimension|broadcast|\baxis\b|\bindex\b|indices|\brank\b")


def evidence(crash: Crash, stack: StackReading) -> Evidence | None:
    thrown, node = crash.exception, crash.node
    if thrown is None or thrown.type != "ONNXRuntimeError" or stack.tokens or crash.gpu or not is_thrown(crash):
        return None
    words = headline(thrown.message or "")
    if node is None or not node.name or not _ABOUT_OPERANDS.search(words):
        return None
    return Evidence(ERROR, [generalised(words), thrown.type, node.kind, node.name], words)
