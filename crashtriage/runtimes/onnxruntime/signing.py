"""A node that refuses its operands says so in the same words in every model."""

from crashtriage.model.crash import Crash
from crashtriage.signature.evidence import ERROR, Evidence
from crashtriage.signature.stack import StackReading
from crashtriage.signature.stackless import generalised, headline, is_thrown
from crashtriage.text.patterns import lazy

_ABOUT_OPERANDS = lazy(r"(?i)shape|dimension|broadcast|\baxis\b|\bindex\b|indices|\brank\b")
_SENTENCE = lazy(r"(?:^| was false\. )(?!.* was false\. )([A-Z][^.]{20,})\. ")
_NUMBERS = lazy(r"\d+")
_TELLING_LENGTH = 16


def evidence(crash: Crash, stack: StackReading) -> Evidence | None:
    thrown, node = crash.exception, crash.node
    if thrown is None or thrown.type != "ONNXRuntimeError" or stack.tokens or crash.gpu or not is_thrown(crash):
        return None
    words = headline(thrown.message or "")
    if node is None or not node.name or not _ABOUT_OPERANDS.search(words):
        return None
    # Releases reword the check that stands before the sentence, and a reporter's words may follow it.
    sentence = _SENTENCE.search(words)
    wording = generalised(sentence[1] if sentence else words)
    return Evidence(ERROR, [wording, thrown.type, node.kind, _lasting_name(node.name, node.kind)], words)


def _lasting_name(name: str, operator: str) -> str:
    """A long name tells its model by its words, and each layer or export numbers it anew. Add_1 has only its number."""
    words = _NUMBERS.sub("", name)
    return words if len(words.replace(operator, "")) >= _TELLING_LENGTH else name
