"""Parts of a crash in words, for sentences and for labelled rows."""

from crashtriage.model.crash import Crash, Layer, PythonFrame, Segment
from crashtriage.report.markup import code
from crashtriage.signature.stackless import is_installed

_FAULTS = {
    "null": "through a null pointer",
    "unmapped": "on unmapped memory",
    "protected": "on protected memory",
    "stack overflow": "when the stack overflowed",
    "wild jump": "after a wild jump",
}
_MOST_LAYERS = 12


def user_frame(crash: Crash) -> PythonFrame | None:
    """Where the user's own code called in. On a native worker thread, that is on the main thread."""
    frames = crash.python_frames or next(
        (thread.python_frames for thread in crash.other_threads if thread.python_frames), []
    )
    return next((frame for frame in frames if not is_installed(frame)), None)


def segment_summary(segment: Segment) -> str:
    return ", ".join(
        filter(
            None,
            ["with no id" if segment.id is None else str(segment.id), f"target {segment.target}", segment.counts()],
        )
    )


def layer_names(layers: list[Layer]) -> str:
    names = [
        code(layer.name, 120) + (f" ({code(layer.op)})" if layer.op and layer.op not in layer.name else "")
        for layer in layers
    ]
    if len(names) > _MOST_LAYERS:
        names[_MOST_LAYERS // 2 : -_MOST_LAYERS // 2] = [f"{len(names) - _MOST_LAYERS} more"]
    return ", ".join(names[:-1]) + " and " * (len(names) > 1) + names[-1]


def work_in_progress(crash: Crash) -> str | None:
    activity, groups = crash.activity, crash.activity.layer_groups
    if activity.phase == "graph passes" and len(groups) == 2:
        return f"{code(activity.step)} was fusing {layer_names(groups[0])} with {layer_names(groups[1])}"
    if groups and activity.phase == "myelin":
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
    details = [f"rank {process.rank}"] * (process.rank is not None) + [f"pid {process.pid}"] * bool(process.pid)
    name = code(process.name) if process.name else "The process"
    return name + (f" ({', '.join(details)})" if details else "")


def fault_sentence(crash: Crash) -> str | None:
    fault = crash.fault
    address = "" if fault.address is None else f" {'to' if fault.category == 'wild jump' else 'at'} {fault.address:#x}"
    if fault.category:
        return _FAULTS[fault.category] + address
    if fault.code == "SI_KERNEL":
        return "on a general protection fault, which usually means a corrupt pointer"
    if fault.code == "SI_USER":
        return "sent with kill()"
    return f"{address} ({fault.code})".strip() if fault.code and address else address.strip() or None
