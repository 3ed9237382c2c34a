"""Which numbers in a model describe its graph, and so may be shared. All others count as weights."""

from collections.abc import Collection

import onnx
from onnx import AttributeProto

from crashtriage.experiments.reduce.onnx_format.graphs import is_constant, is_standard, nodes_of

# For each operator, the places of the inputs that are shapes, axes or limits rather than anything learned.
_STRUCTURAL_INPUTS = {
    **dict.fromkeys(("Reshape", "Expand", "Squeeze", "Unsqueeze", "Split", "Tile", "Upsample", "TopK"), (1,)),
    **dict.fromkeys(("CumSum", "OneHot", "Trilu", "ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin"), (1,)),
    **dict.fromkeys(("ReduceProd", "ReduceL1", "ReduceL2", "ReduceLogSumExp", "ReduceSumSquare"), (1,)),
    "Slice": (1, 2, 3, 4),
    "Pad": (1, 3),
    "Resize": (1, 2, 3),
    "Range": (0, 1, 2),
    "ConstantOfShape": (0,),
}
# Exporters compute shapes with these.
_SHAPE_ARITHMETIC = (
    *("Add", "Sub", "Mul", "Div", "Mod", "Equal", "Where", "Cast", "Identity"),
    *("Concat", "Gather", "Slice", "Reshape", "Squeeze", "Unsqueeze", "Transpose"),
)
LONGEST_STRUCTURE = 16  # elements of a shape, or of a list of strides or pads
_LONGEST_WORD = 32  # bytes of a setting such as mode="nearest"


def is_setting(attribute: AttributeProto, node: onnx.NodeProto | None) -> bool:
    """As opposed to data: plugins and ai.onnx.ml keep their weights in attributes."""
    if node is None or is_constant(node):
        return False
    if attribute.type in (AttributeProto.INT, AttributeProto.FLOAT):
        return True
    if attribute.type == AttributeProto.STRING:
        return len(attribute.s) <= _LONGEST_WORD or node.op_type == "Einsum"
    if attribute.type == AttributeProto.INTS:
        return is_standard(node) and len(attribute.ints) <= LONGEST_STRUCTURE
    return is_standard(node) and attribute.name == "activations"


def structural_values(model: onnx.ModelProto) -> set[str]:
    """Those that end up as nothing but a shape, an axis or a limit."""
    nodes = list(nodes_of(model))
    shapes = {name for node in nodes if node.op_type == "Shape" for name in node.output}
    structural: set[str] = set()
    other = {value.name for value in model.graph.output}
    for node in reversed(nodes):  # so that all of a value's readers are seen before its maker
        makes_a_shape = all(name in structural and name not in other for name in node.output)
        if makes_a_shape and node.op_type == "ConstantOfShape":
            structural.add(f"{node.output[0]}.value")  # the label of its attribute
        places = _structural_places(node, makes_a_shape, shapes)
        structural.update(name for place, name in enumerate(node.input) if place in places)
        other.update(name for place, name in enumerate(node.input) if place not in places)
    return structural - other


def _structural_places(node: onnx.NodeProto, makes_a_shape: bool, shapes: set[str]) -> Collection[int]:
    if not is_standard(node):
        return ()
    picks_a_size = node.op_type == "Gather" and not shapes.isdisjoint(node.input[:1])
    if picks_a_size or (makes_a_shape and node.op_type in _SHAPE_ARITHMETIC):
        return range(len(node.input))
    return _STRUCTURAL_INPUTS.get(node.op_type, ())
