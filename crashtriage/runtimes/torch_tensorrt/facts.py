"""Facts that causes.toml asks about."""

import os

from crashtriage.model.case import Case
from crashtriage.runtimes.torch_tensorrt.signing import converter_call
from crashtriage.signature.stackless import is_installed


def _own_converter(case: Case) -> str | None:
    """The line at which a converter that the user wrote stopped."""
    frame = converter_call(case.crash)
    if frame is None or is_installed(frame) or "/torch_tensorrt/" in frame.file:
        return None
    return f"{os.path.basename(frame.file)}:{frame.line}"


FACTS = {"own_converter": _own_converter}
