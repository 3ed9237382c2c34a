"""The layer that one of TensorRT's errors names."""

from crashtriage.model.crash import Node
from crashtriage.model.enums import NodeRuntime
from crashtriage.runtimes.tensorrt.layers import Model
from crashtriage.text.patterns import first_match, lazy

# A name that an exporter made has a digit or a slash in it, unlike the words of a sentence.
_NAME = r"(?=[\w.:/+-]{0,200}[\d/])[\w/][\w.:/+-]{0,200}?"
_CONVERTED = lazy(r"\[[A-Z_]+\]-\[(?:(\w+)_ops\.|torch\.ops\.(\w+)\.)?([\w.]+)\]-\[[^\]]{0,300}\]")
_NAMED = (
    lazy(r"(\{ForeignNode\[.{0,2000}?\]\})"),
    lazy(r"any implementation for node (.{1,1000}?)(?:, try increasing|\.?\)?(?: In \w+ at \S+)?$|\.\n|\.\)|\n)"),
    lazy(r"(\[[A-Z_]+\]-\[[\w.]+\]-\[[^\]]{0,300}\])"),
    lazy(rf"(?:^|Error \(|Miscellaneous \()({_NAME}): (?!Error)"),  # Reshape_226: IShuffleLayer applied to ...
    lazy(rf"\bI[A-Z]\w+Layer `?({_NAME})`?(?::|,)? "),  # IShuffleLayer Reshape_150: reshaping failed
    lazy(r"(\(Unnamed Layer\* \d+\) \[\w+\])"),
    lazy(rf"(?:\b[Ll]ayer|\b[Nn]ode|getBestTactic:)[ :]'?((?!\d+\b){_NAME})(?:'s?)?[.,:)]*(?:\s|$)"),
)
_LAYER_CLASS = lazy(r"\bI([A-Z]\w+)Layer\b")
_SOURCE_FILE = lazy(r"\.(?:cpp|cc|cu|h)\b|^\d+$")


def layer_in(message: str, log: list[str]) -> Node | None:
    """`log` holds the lines before the error, which may show the operators of the layers."""
    match = first_match(_NAMED, message)
    if match is None or _SOURCE_FILE.search(match[1]):
        return None
    return Node(_operators(match[1], message, log), name=match[1], runtime=NodeRuntime.TENSORRT)


def _operators(name: str, message: str, log: list[str]) -> str:
    if converted := _CONVERTED.fullmatch(name):  # Torch-TensorRT's [SLICE]-[aten_ops.expand.default]-[/expand]
        return ".".join(filter(None, converted.groups()))
    operators = dict.fromkeys(layer.op for layer in Model(log).flatten(name) if layer.op)
    layer_class = _LAYER_CLASS.search(message)
    return ", ".join(operators) or (layer_class[1] if layer_class else "layer")
