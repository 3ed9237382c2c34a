"""What a runtime's `decoder.py` is given. Its `decode(scene)` adds what it finds to `scene.crash`."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Callable, Sequence

from crashtriage.memory.protocols import StackFrame
from crashtriage.memory.reader import Reader
from crashtriage.model.crash import Crash, Node, Thread


@dataclass
class StoppedThread:
    thread: Thread  # as the report will show it, with its Python frames
    stack: Sequence[StackFrame]  # innermost first, with registers and stack memory; cycles are not folded
    registers: dict[str, int] = field(default_factory=dict)
    own_id: int | None = None  # as the process itself knows it, which differs inside a container


@dataclass
class Scene:
    crash: Crash  # so far: signal, fault, stacks, modules, environment and the C++ exception in flight
    new_reader: Callable[[], Reader]  # each reader has a budget of its own
    threads: list[StoppedThread]  # the crashed one is first
    python_module: str | None = None  # the name of the loaded file that holds CPython
    variables: dict[str, str] = field(default_factory=dict)  # the process's whole environment, secrets included
    node_depth: int | None = None  # of `crash.node`; see `offer_node`

    @property
    def stack(self) -> Sequence[StackFrame]:
        """The crashed thread's."""
        return self.threads[0].stack

    def offer_node(self, node: Node, depth: int) -> bool:
        """Runtimes call one another, and the innermost one's node is kept. Returns whether this one was.

        `depth` is the index, in `stack`, of the frame that works on the node.
        """
        if self.node_depth is not None and self.node_depth <= depth:
            return False
        self.crash.node, self.node_depth = node, depth
        return True

    def note_unreadable(self, part: str) -> None:
        """For what the stack shows to exist, but memory does not bear out."""
        self.crash.notes.append(f"The {part} is unreadable: its memory failed validation.")
