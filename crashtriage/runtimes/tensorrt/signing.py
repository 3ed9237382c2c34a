"""An error that TensorRT logged has one id, whichever program logged it and whatever failed after it.

Releases move an error between files and codes, and some print no site at all, so a sentence is signed by its words.
"""

from crashtriage.model.crash import Crash, Node
from crashtriage.model.enums import Kind, NodeRuntime
from crashtriage.runtimes.tensorrt import parser_errors
from crashtriage.signature.evidence import ERROR, Evidence
from crashtriage.signature.stack import StackReading
from crashtriage.signature.stackless import assertion_evidence, generalised, headline, is_thrown, is_vague
from crashtriage.text.patterns import lazy

_TYPES = ("TensorRT error", parser_errors.ERROR_TYPE)
_TOO_LITTLE = ERROR._replace(words="too little to tell this bug from others")
# Error Code 3: API Usage Error (Parameter check failed at: engine.cpp::setShape::948, condition: ...
_PREAMBLE = lazy(
    r"(?:Error Code:? \d+: [A-Za-z ]+\(|\S+ \(\d+\) - |[A-Z_]{8,}: )?"
    r"(?:Parameter check failed(?: at: \S+)?, condition: )?"
    r"(?:Assertion failed: |Serialization assertion .*? failed\.(?=\w))?"
)
_TRAILING_SITE = lazy(r" In \S+ at \S+:\d+$")
# These mean one thing each, though releases put other checks and advice round them.
_LASTING_WORDS = lazy(
    r"(?:Version|Magic|Platform specific) tag (?:does not match|mismatch)|initialization failure with error:? \d+"
    r"|exceed min ~ max range|does not satisfy any optimization profile"
    r"|bindings\[x\] != nullptr|\(blob\) != nullptr|allInput(?:Dimensions|Shapes)Specified"
    r"|engine plan file is (?:not compatible with this version|generated on an incompatible device)"
)
# It logs all three for each such layer, in any order.
_WEIGHT_COUNT = lazy(r"kernel weights has count|weights in kernel, but|number of kernel weights does not match")
_MISSING_PLUGIN = lazy(r"Plugin not found|could not find plugin|Plugin was not found|No importer registered for op")
_PLUGIN_NAME = lazy(r"(?:could not find plugin:?|No importer registered for op:) (\w+)")
_NO_IMPLEMENTATION = "any implementation for node"
_SKIPPED_TACTIC = lazy(r"Skipping tactic \S+ due to (?:exception )?(.*)")
_WORD = lazy(r"(?<!\S)[A-Za-z]+[.,:]?(?!\S)")
_FEWEST_WORDS = 5  # "out of memory" and "invalid argument" need their site


def evidence(crash: Crash, stack: StackReading) -> Evidence | None:
    thrown = crash.exception
    if thrown is None or not thrown.message or thrown.type not in _TYPES or crash.gpu:
        return None
    first_line = thrown.message.partition("\n")[0]
    lasting = _LASTING_WORDS.search(first_line)
    # A crash with a stack or an assertion of its own is a bug, whatever error came before it.
    if stack.tokens or not (is_thrown(crash) or lasting):
        return None
    if crash.assertion and crash.kind == Kind.CRASH and first_line not in crash.assertion.text:
        return None
    words = _without_preamble(first_line)
    if is_vague(crash):
        return Evidence(_TOO_LITTLE, [], headline(words))
    tokens = [lasting[0].replace(":", "")] if lasting else _tokens(crash, first_line, thrown.type)
    if tokens is not None:
        return Evidence(ERROR if tokens else _TOO_LITTLE, tokens, headline(words))
    found = assertion_evidence(crash) or Evidence(ERROR, [generalised(words), thrown.type or ""], "")
    found.title = headline(words)
    if crash.assertion:  # on Windows, the function comes with its namespaces
        found.tokens[1] = found.tokens[1].rpartition("::")[2]
    return found


def _tokens(crash: Crash, error: str, error_type: str | None) -> list[str] | None:
    """None if the error needs its site, and none at all if nothing tells it from other bugs."""
    words, node = _without_preamble(error), crash.node
    if _NO_IMPLEMENTATION in words:
        return _why_no_implementation(crash)
    if _WEIGHT_COUNT.search(words):
        return ["kernel weights has count", *_converted_operator(node)]
    if _MISSING_PLUGIN.search(words):
        return _missing_plugin(crash, words)
    if error_type == parser_errors.ERROR_TYPE and crash.assertion and (crash.assertion.expression or "") in error:
        importer = parser_errors.node_of_importer(crash.assertion.function or "")
        return ["".join(generalised(words).split()), _quoted(words), importer.kind if importer else ""]
    if node and node.name and node.runtime == NodeRuntime.TENSORRT:
        words = words.replace(f"{node.name}:", " ").replace(node.name, " ")
    wording = generalised(words)
    if words.startswith("Assertion") or (crash.assertion and len(_WORD.findall(wording)) < _FEWEST_WORDS):
        return None
    return [wording.rstrip(". "), *_converted_operator(node)]


def _quoted(check: str) -> str:
    """`generalised` takes the explanation in `a == b && "Shapes differ"` for a name."""
    return generalised(check.partition('"')[2].rstrip('"'))


def _converted_operator(node: Node | None) -> list[str]:
    """One complaint about two converters' layers is two bugs."""
    if node is None or node.runtime == NodeRuntime.ONNX:
        return []
    return [node.kind] if node.runtime != NodeRuntime.TENSORRT or "]-[" in (node.name or "") else []


def _missing_plugin(crash: Crash, error: str) -> list[str]:
    """The parser says this of every operator that it does not know."""
    named = next(filter(None, map(_PLUGIN_NAME.search, [error, *reversed(crash.earlier_errors)])), None)
    if crash.node and crash.node.runtime == NodeRuntime.ONNX and crash.node.kind != parser_errors.UNKNOWN_OPERATOR:
        return ["Plugin not found", crash.node.kind]
    return ["Plugin not found", named[1]] if named else []


def _without_preamble(error: str) -> str:
    words = _PREAMBLE.sub("", error, count=1)
    if words.count(")") > words.count("("):
        words = words.rpartition(")")[0]
    return _TRAILING_SITE.sub("", words.strip()) or error


def _why_no_implementation(crash: Crash) -> list[str]:
    """The builder says this after any failure of all tactics, so the reason and the layer must tell bugs apart."""
    skipped = next(filter(None, map(_SKIPPED_TACTIC.search, crash.earlier_errors)), None)
    if crash.node is None or not crash.node.name:
        return []
    # A ForeignNode is a large part of one model, and its name shows only its two ends.
    if skipped and "ForeignNode" not in crash.node.name:
        return [_NO_IMPLEMENTATION, generalised(skipped[1]), crash.node.kind]
    return [_NO_IMPLEMENTATION, crash.node.name]
