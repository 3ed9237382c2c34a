"""Flatten TensorRT's names for fused layers into the model's own layers and their operators."""

import re

from crashtriage.model.crash import Layer
from crashtriage.text.patterns import lazy

_PARSED_NODE = lazy(r"Parsing node: (.{0,500}) \[(\w+)\]$")
_TORCH_OPERATOR = lazy(r"= ((?:aten|prim|trt)::\w+)|aten(?:_ops)?\.(\w+)")
_LAYER_TYPE = lazy(r"\(Unnamed Layer\* \d+\) \[(\w+)\]")
_EXPORTED_NAME = lazy(r"(?:^|[/._:])([A-Z][A-Za-z]*|node_[a-z_]+?)(?:_\d+)*$")
# A name gives an operator away only if it is one: /block/Encoder is not.
_ONNX_OPERATORS = frozenset(
    """Abs Add And ArgMax ArgMin AveragePool BatchNormalization Cast Ceil Clip Concat Constant ConstantOfShape Conv
    ConvTranspose Cos CumSum DepthToSpace DequantizeLinear Div Einsum Elu Equal Erf Exp Expand Flatten Floor GRU Gather
    GatherElements GatherND Gelu Gemm GlobalAveragePool GlobalMaxPool Greater GreaterOrEqual GridSample
    GroupNormalization HardSigmoid HardSwish Identity If InstanceNormalization LSTM LayerNormalization LeakyRelu Less
    LessOrEqual Log LogSoftmax Loop MatMul Max MaxPool Mean Min Mish Mod Mul Neg NonMaxSuppression NonZero Not OneHot
    Or PRelu Pad Pow
    QuantizeLinear Range Reciprocal ReduceL2 ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum Relu Reshape Resize
    RoiAlign Round Scan ScatterElements ScatterND Selu Shape Sigmoid Sign Sin Slice Softmax Softplus Split Sqrt Squeeze
    Sub Sum Tanh Tile TopK Transpose Trilu Unsqueeze Upsample Where Xor""".split()  # noqa: SIM905
)
_MOST_LAYERS = 200


class Model:
    """The ONNX nodes that a log showed being parsed, in order."""

    def __init__(self, lines: list[str]) -> None:
        parsed = (_PARSED_NODE.search(line) for line in lines if "Parsing node: " in line)
        self._operators = {match[1]: match[2] for match in parsed if match}
        self._names = list(self._operators)
        self._first_use: dict[str, str] = {}
        current = ""
        for line in lines if self._names else ():
            if "Parsing node: " in line and (match := _PARSED_NODE.search(line)):
                current = match[1]
            elif "Searching for input: " in line:
                self._first_use.setdefault(line.partition("Searching for input: ")[2], current)

    def layer(self, name: str) -> Layer:
        if name in self._operators:
            return Layer(name, self._operators[name])
        if match := _TORCH_OPERATOR.search(name) or _LAYER_TYPE.search(name):
            return Layer(name, match[match.lastindex or 1])
        match = _EXPORTED_NAME.search(name[-80:])
        return Layer(name, match[1] if match and match[1] in _ONNX_OPERATORS else None)

    def flatten(self, text: str) -> list[Layer]:
        """PWN(PWN(a), b + c) gives a, b and c."""
        if "{ForeignNode[" in text:
            return self._foreign_node(text.partition("{ForeignNode[")[2].rpartition("]}")[0] or text)
        return [self.layer(name) for name in dict.fromkeys(_split(text))][:_MOST_LAYERS]

    def _foreign_node(self, inside: str) -> list[Layer]:
        """It names its first and last layers, and holds those between. A weight stands for its first user."""
        ends = [name for side in inside.split("...") for name in _split(side)]
        known = [name if name in self._operators else self._first_use.get(name, "") for name in ends]
        if len(ends) > 1 and known[0] in self._operators and known[-1] in self._operators:
            first, last = sorted(map(self._names.index, (known[0], known[-1])))
            ends = [name for name in self._names[first : last + 1] if self._operators[name] != "Constant"]
        return [self.layer(name) for name in ends[-_MOST_LAYERS:]]


def _split(text: str) -> list[str]:
    names, current = [], ""
    opened: list[bool] = []  # for each open bracket, whether it is part of a name
    for token in re.findall(r"PWN\(|, ?| \+ | \|\| |[()\[\]]|[^P,()\[\] ]+|.", text):
        if token in ("PWN(", "(", "["):
            opened.append(token != "PWN(")
            if opened[-1]:
                current += token
        elif token in (")", "]"):
            if not opened or opened.pop():
                current += token
        elif token in (",", ", ", " + ", " || ") and not (opened and opened[-1]):
            names.append(current)
            current = ""
        else:
            current += token
    return [name.strip() for name in (*names, current) if name.strip()]
