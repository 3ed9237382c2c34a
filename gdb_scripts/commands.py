"""Commands for released wheels, in which gdb knows no types."""

from __future__ import annotations

from typing import Callable

import gdb

from crashtriage.memory.exceptions import current_exception
from crashtriage.memory.protocols import Unreadable
from crashtriage.memory.python_calls import calls_of
from crashtriage.memory.python_objects import Heap
from crashtriage.memory.reader import attempt, first_valid
from crashtriage.model.crash import Node
from crashtriage.runtimes.fx.running import running_node
from crashtriage.runtimes.pytorch import tensors
from crashtriage.runtimes.torchscript.findings import Findings, examine
from gdb_scripts.inferior import GdbFrame, architecture, current_frames, new_ir, new_reader, register_value
from gdb_scripts.views import VIEWS, segment_text

_TYPES = {name.rpartition("::")[2].lower().replace("edblock", ""): name for name in VIEWS}
_SELF_EVIDENT = ("value", "node", "graph", "segment", "tensor")  # any 16 bytes might pass for an IValue


def _stack() -> list[GdbFrame]:
    try:
        return current_frames()
    except gdb.error as error:
        raise gdb.GdbError("There is no stack. Load a core, or run the program until it stops.") from error


def _thread_pointer() -> int:
    return attempt(lambda: register_value(gdb.newest_frame(), architecture().thread_pointer), 0)


def _exception(findings: Findings) -> str:
    thrown = current_exception(new_reader(), _thread_pointer() + architecture().dtv_offset, current_frames())
    return (
        f"{thrown.type}: {thrown.message or '(its message is unreadable)'}" if thrown else "No exception is in flight."
    )


def _absent(findings: Findings, part: str) -> str:
    return f"The {part} is unreadable." if part in findings.unreadable else f"This thread has no current {part}."


def _node(findings: Findings) -> str:
    return _node_text(findings.node) if findings.node else _absent(findings, "TorchScript node")


def _fx_node(_: str) -> str:
    _stack()
    try:
        calls = calls_of(Heap(new_reader(), "python"), _thread_pointer())
        running = running_node(calls)
    except Unreadable:
        return "The FX node is unreadable, or this is no Python from 3.10 to 3.14."
    if running is None:
        return "This thread has no current FX node."
    return "\n  ".join([_node_text(running.node), *(f"beside {line}" for line in running.node.neighbours)])


def _node_text(node: Node) -> str:
    details = [f"at {node.source}: {node.source_text}"] if node.source else []
    details += [f"in module {node.module}"] if node.module else []
    details += [f"in {call}" for call in node.call_chain]
    for tensor in node.tensors:
        problem = f", and {tensor.problem}" if tensor.problem else ""
        details.append(f"{tensor.name} is {tensors.describe(tensor)}{problem}")
    return "\n  ".join([node.ir or node.kind, *details])


def _segment(findings: Findings) -> str:
    return segment_text(findings.segment) if findings.segment else _absent(findings, "segment")


def _decode(argument: str) -> str:
    word, _, rest = argument.strip().partition(" ")
    kinds, expression = ((word,), rest) if word in _TYPES and rest else (_SELF_EVIDENT, argument)
    try:
        address = int(gdb.parse_and_eval(expression))
    except gdb.error as error:
        raise gdb.GdbError(f"{error}\nUsage: ct-decode [{'|'.join(_TYPES)}] ADDRESS") from error
    ir = new_ir()
    if tensors.is_tensor(ir.reader, address):
        return attempt(lambda: tensors.describe(tensors.tensor_at(ir.reader, address)), "An unreadable tensor.")
    try:
        return first_valid(lambda kind: VIEWS[_TYPES[kind]](ir, address), kinds)
    except Unreadable:
        known = ir.reader.class_of(address)
        return f"{address:#x} is unreadable as {' or '.join(kinds)}." + (f" It is a {known}." if known else "")


def _command(name: str, summary: str, answer: Callable[[str], str]) -> None:
    class Command(gdb.Command):
        __doc__ = summary

        def invoke(self, argument: str, from_tty: bool) -> None:
            print(answer(argument))

    Command(name, gdb.COMMAND_DATA)


def _current(*parts: Callable[[Findings], str]) -> Callable[[str], str]:
    def answer(_: str) -> str:
        findings = examine(new_reader(), _stack())
        return "\n".join(part(findings) for part in parts)

    return answer


def register() -> None:
    _command("ct-exception", "Show the C++ exception in flight on this thread.", _current(_exception))
    _command("ct-node", "Show the TorchScript node that this thread runs or converts.", _current(_node))
    _command("ct-fx-node", "Show the FX node that this thread runs or converts.", _fx_node)
    _command("ct-segment", "Show the Torch-TensorRT segment that this thread works on.", _current(_segment))
    _command("ct-explain", "Show this thread's exception, node and segment.", _current(_exception, _node, _segment))
    _command("ct-decode", f"Decode an object: ct-decode [{'|'.join(_TYPES)}] ADDRESS", _decode)
