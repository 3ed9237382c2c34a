"""An error that TensorRT logged has one id, whichever program logged it and whatever failed after it."""

from crashtriage.model.crash import Crash, Node
from crashtriage.model.enums import Kind, NodeRuntime
from crashtriage.signature.evidence import ERROR, Evidence
from crashtriage.signature.stack import StackReading
from crashtriage.signature.stackless import assertion_evidence, generalised, headline, is_thrown, is_vague
from crashtriage.text.patterns import lazy

_TYPES = ("TensorRT error", "ONNX parser error")
# Error Code 3: API Usage Error (Parameter check failed at: engine.cpp::setShape::948, condition: ...
_PREAMBLE = lazy(
    r"(?:Error Code:? \d+: [A-Za-z ]+\(|\S+ \(\d+\) - )?(?:Parameter check failed(?: at: \S+)?, condition: )?"
    r"(?:Assertion failed: |Serialization assertion .*? failed\.(?=\w))?"
)
_NO_IMPLEMENTATION = "any implementation for node"
_SKIPPED_TACTIC = lazy(r"Skipping tactic \S+ due to (?:exception )?(.*)")


def evidence(crash: Crash, stack: StackReading) -> Evidence | None:
    thrown = crash.exception
    if thrown is None or not thrown.message or thrown.type not in _TYPES or crash.gpu:
        return None
    # A crash with a stack or an assertion of its own is a bug, whatever error came before it.
    if stack.tokens or not is_thrown(crash):
        return None
    first_line = thrown.message.partition("\n")[0]
    asserted = assertion_evidence(crash)
    if crash.assertion and crash.kind == Kind.CRASH and first_line not in crash.assertion.text:
        return None
    title = _title(first_line)
    if is_vague(crash):
        return Evidence(ERROR._replace(words="too little to tell this bug from others"), [], title)
    found = asserted or Evidence(ERROR, [generalised(first_line), thrown.type or ""], "")
    found.title = title
    if asserted:  # on Windows, the function comes with its namespaces
        found.tokens[1] = found.tokens[1].rpartition("::")[2]
    if _NO_IMPLEMENTATION in first_line:
        found.tokens += _why_no_implementation(crash)
    elif crash.node and _depends_on_the_operator(crash.node, first_line, bool(asserted)):
        found.tokens.append(crash.node.kind)
    return found


def _depends_on_the_operator(node: Node, error: str, has_site: bool) -> bool:
    if node.runtime == NodeRuntime.ONNX:
        return "plugin" in error.lower()  # the parser says this of every operator that it does not know
    return node.runtime != NodeRuntime.TENSORRT and not has_site


def _title(error: str) -> str:
    words = _PREAMBLE.sub("", error, count=1)
    if words.count(")") > words.count("("):
        words = words.rpartition(")")[0]
    return headline(words.strip() or error)


def _why_no_implementation(crash: Crash) -> list[str]:
    """The builder says this after any failure of all tactics, so the reason and the layer must tell bugs apart."""
    skipped = next(filter(None, map(_SKIPPED_TACTIC.search, crash.earlier_errors)), None)
    if crash.node is None:
        return []
    if skipped:
        return [generalised(skipped[1]), crash.node.kind]
    return [crash.node.name or ""]
