"""Facts about the tensor that holds the fault address."""

from crashtriage.diagnosis.facts import Fact
from crashtriage.model.case import Case
from crashtriage.model.crash import TensorInfo
from crashtriage.runtimes.pytorch.tensors import holds_fault


def _faulty(case: Case) -> TensorInfo:
    """Two released tensors both start at null, so either may be the one; both need mending."""
    tensors = case.crash.node.tensors if case.crash.node else []
    return next(filter(holds_fault, tensors), TensorInfo())


def _name(case: Case) -> str | None:
    tensor = _faulty(case)
    if tensor.problem is None:
        return None
    return tensor.name or f"{tensor.dtype}{tensor.shape}"


FACTS: dict[str, Fact] = {
    "faulty_tensor.name": _name,  # or its type and shape
    "faulty_tensor.problem": lambda case: _faulty(case).problem,
    "faulty_tensor.device": lambda case: _faulty(case).device,
}
