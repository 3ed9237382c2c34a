"""Parts of a crash in words, for sentences and for labelled rows."""

from crashtriage.common.markup import code
from crashtriage.model.crash import Crash, Layer, Segment
from crashtriage.model.enums import Division, FaultCategory, Phase

_FAULTS = {
    FaultCategory.NULL: "through a null pointer",
    FaultCategory.UNMAPPED: "on unmapped memory",
    FaultCategory.PROTECTED: "on protected memory",
    FaultCategory.STACK_OVERFLOW: "when the stack overflowed",
    FaultCategory.WILD_JUMP: "after a wild jump",
}
_CODES = {
    "SI_KERNEL": "on a general protection fault, which usually means a corrupt pointer",
    "SI_USER": "sent with kill()",
}
_DIVISIONS = {
    Division.BY_ZERO: "in an integer division by zero",
    Division.OVERFLOW: "in a division of the smallest integer by -1",
}
_MOST_LAYERS = 12


def segment_summary(segment: Segment) -> str:
    number = "with no id" if segment.id is None else str(segment.id)
    parts = [code(segment.name) if segment.name else number, f"target {segment.target}", segment.counts()]
    return ", ".join(filter(None, parts))


def layer_names(layers: list[Layer]) -> str:
    names = [
        code(layer.name, 120) + (f" ({code(layer.op)})" if layer.op and layer.op not in layer.name else "")
        for layer in layers
    ]
    if len(names) > _MOST_LAYERS:
        names[_MOST_LAYERS // 2 : -_MOST_LAYERS // 2] = [f"{len(names) - _MOST_LAYERS} more"]
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]


def work_in_progress(crash: Crash) -> str | None:
    activity, groups = crash.activity, crash.activity.layer_groups
    if activity.phase == Phase.GRAPH_PASSES and len(groups) == 2:
        return f"{code(activity.step)} was fusing {layer_names(groups[0])} with {layer_names(groups[1])}"
    if groups and activity.phase == Phase.MYELIN:
        return f"Myelin was timing the ForeignNode over {layer_names(groups[0])}"
    if groups and activity.step:
        return f"it was at {code(activity.step)}, on {layer_names(groups[0])}"
    return (
        f"it was {activity.step}"
        if activity.step and not activity.step.endswith("Fusion") and " " in activity.step
        else None
    )


def who(crash: Crash) -> str:
    process = crash.process
    details = []
    if process.rank is not None:
        details.append(f"rank {process.rank}")
    if process.pid:
        details.append(f"pid {process.pid}")
    name = code(process.name) if process.name else "The process"
    return name + (f" ({', '.join(details)})" if details else "")


def fault_sentence(crash: Crash) -> str | None:
    fault = crash.fault
    address = None if fault.address is None else f"{fault.address:#x}"
    if fault.category:
        preposition = "to" if fault.category == FaultCategory.WILD_JUMP else "at"
        return f"{_FAULTS[fault.category]} {preposition} {address}" if address else _FAULTS[fault.category]
    if fault.division:
        return _DIVISIONS[fault.division]
    if fault.file:
        return f"in the mapped file {code(fault.file)}"
    if fault.code in _CODES:
        return _CODES[fault.code]
    if address is None:
        return None
    return f"at {address} ({fault.code})" if fault.code else f"at {address}"
