"""The symbol of every C++ kernel of `torch.compile` is `kernel`, so its id comes from the name in the wrapper."""

import re

from crashtriage.model.crash import Crash
from crashtriage.model.enums import Component, NodeRuntime
from crashtriage.runtimes.inductor.kernel_names import without_counter
from crashtriage.signature.evidence import Evidence, Scheme
from crashtriage.signature.stack import StackReading

KERNEL = Scheme(b"the generated kernel", "the generated kernel's operators")
NAMELESS = Scheme(b"", "Inductor's kernels all have this symbol, and `crashtriage run` finds the kernel's own name")
_HASHED_LIBRARY = re.compile(r"c[a-z2-7]{51}(\.\w+)?\.so")
_SHARED_SYMBOL = re.compile(r"kernel($|[.( ])")


def evidence(crash: Crash, stack: StackReading) -> Evidence | None:
    node = crash.node
    if node and node.runtime == NodeRuntime.INDUCTOR and node.name and node.name.startswith("cpp_"):
        tokens = [without_counter(node.name)]
        return Evidence(KERNEL, tokens, node.name, component=Component.TORCH_INDUCTOR, function=node.name)
    if _SHARED_SYMBOL.match(stack.blame.function or "") and _HASHED_LIBRARY.fullmatch(stack.blame.module or ""):
        return Evidence(NAMELESS, [], "a kernel that Inductor generated", component=Component.TORCH_INDUCTOR)
    return None
