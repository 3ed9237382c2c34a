"""Facts about an operator's tensors."""

from crashtriage.diagnosis.facts import Fact
from crashtriage.model.case import Case
from crashtriage.model.crash import TensorInfo
from crashtriage.model.enums import Kind, Phase
from crashtriage.runtimes.pytorch.tensors import holds_fault

_REWRITERS = ("/torch/_inductor/", "/torch_tensorrt/", "/vllm/")


def _faulty(case: Case) -> TensorInfo:
    """Two released tensors both start at null, so either may be the one; both need mending."""
    tensors = case.crash.node.tensors if case.crash.node else []
    return next(filter(holds_fault, tensors), TensorInfo())


def _name(case: Case) -> str | None:
    tensor = _faulty(case)
    if tensor.problem is None:
        return None
    return tensor.name or f"{tensor.dtype}{tensor.shape}"


def _operands_are_the_users(case: Case) -> bool:
    """A compiler that rewrites a graph can give an operator the wrong operands by itself."""
    if case.verdict.phase == Phase.SHAPE_ANALYSIS and case.crash.kind == Kind.CRASH:
        return True  # it runs the model's own operators on the declared shapes, and the crash hides their error
    if case.verdict.phase in (Phase.LOWERING, Phase.PARTITIONING, Phase.CONVERSION):
        return False
    return not any(package in frame.file for frame in case.crash.python_frames for package in _REWRITERS)


FACTS: dict[str, Fact] = {
    "operands_are_the_users": _operands_are_the_users,
    "faulty_tensor.name": _name,  # or its type and shape
    "faulty_tensor.problem": lambda case: _faulty(case).problem,
    "faulty_tensor.device": lambda case: _faulty(case).device,
}
