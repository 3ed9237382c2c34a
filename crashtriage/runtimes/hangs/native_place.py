"""Whether a thread's native frames say where it is, or only its Python frames do."""

import os

from crashtriage.model.crash import Crash
from crashtriage.signature.stack import StackReading


def is_in_native_code(crash: Crash, stack: StackReading) -> bool:
    """CPython's own extension modules do not count: every program sleeps, locks and selects in those."""
    if not stack.tokens:
        return False
    paths = [module.path for module in crash.modules if os.path.basename(module.path) == stack.blame.module]
    return not (crash.python_frames and any("/lib-dynload/" in path for path in paths))
