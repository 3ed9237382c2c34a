"""Facts about the user's own native code, and about the file behind a SIGBUS."""

import os

from crashtriage.diagnosis.facts import Fact
from crashtriage.model.case import Case
from crashtriage.signature.own_code import own_library


def _own_library(case: Case) -> str | None:
    return case.verdict.blame.module if own_library(case.crash, case.verdict.blame) else None


def _own_line(case: Case) -> str | None:
    """The innermost line that is not from a header which was installed."""
    blame = case.verdict.blame
    for frame in case.crash.frames[blame.frame_index or 0 :]:
        if frame.module != blame.module:
            break
        if frame.file and frame.line and not frame.file.startswith("/usr/") and "-packages/" not in frame.file:
            return f"{os.path.basename(frame.file)}:{frame.line}"
    return None


def _own_place(case: Case) -> str | None:
    return _own_library(case) and (_own_line(case) or case.verdict.blame.module)


def _is_past_the_end(case: Case) -> bool:
    fault = case.crash.fault
    return fault.file_size is not None and fault.file_offset is not None and fault.file_size <= fault.file_offset


def _is_library(case: Case) -> bool:
    return any(module.path == case.crash.fault.file for module in case.crash.modules)


FACTS: dict[str, Fact] = {
    "own_library": _own_library,  # the file name, if the blamed frame is the user's own code
    "own_line": lambda case: _own_library(case) and _own_line(case),  # boxes.cpp:3
    "own_place": _own_place,  # that line, or else the library
    "past_end_of_file": _is_past_the_end,
    "file_is_library": _is_library,
}
