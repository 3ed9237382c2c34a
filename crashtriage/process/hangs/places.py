"""Where a thread is, in the words that its author would use."""

import os

from crashtriage.model.crash import Crash
from crashtriage.model.hang import Awaited, Wait
from crashtriage.runtimes.hangs.native_place import is_in_native_code
from crashtriage.signature.own_code import own_library
from crashtriage.signature.stack import read_stack
from crashtriage.signature.stackless import is_installed


def add_place(wait: Wait, crash: Crash) -> None:
    """`crash` has the waiting thread as its own."""
    stack = read_stack(crash)
    # Every wait of these kinds is in the same library function, so only its caller says anything.
    is_for_caller = wait.awaited in (Awaited.COLLECTIVE, Awaited.GPU) and crash.python_frames
    if is_in_native_code(crash, stack) and not is_for_caller:
        frame = crash.frames[stack.blame.frame_index or 0]
        is_in_library = frame.module != os.path.basename(crash.process.executable or "")
        wait.function = stack.blame.function or (stack.tokens[0] if is_in_library else None)
        wait.source = f"{os.path.basename(frame.file)}:{frame.line}" if frame.file and frame.line else None
        wait.is_own_code = own_library(crash, stack.blame) is not None
    elif crash.python_frames:
        users = [frame for frame in crash.python_frames if not is_installed(frame)]
        call = (users or crash.python_frames)[0]
        wait.function, wait.source = call.function, f"{os.path.basename(call.file)}:{call.line}"
        libraries = crash.python_frames[: crash.python_frames.index(call)]
        wait.is_own_code = bool(users) and not any("-packages/" in frame.file for frame in libraries)
    else:
        wait.function = stack.blame.function


def function_of_rank(crash: Crash) -> str | None:
    users = [frame.function for frame in crash.python_frames if not is_installed(frame)]
    return users[0] if users else read_stack(crash).blame.function
