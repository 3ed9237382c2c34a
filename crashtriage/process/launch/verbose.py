"""Turn the compilers' verbose logs on. Neither TensorRT nor Torch-TensorRT has a variable for that."""

import os
from pathlib import Path

_HOOK_FOLDER = Path(__file__).parent / "verbose_hook"
_FLAGS = {"trtexec": "--verbose", "tensorrt_rtx": "--verbose", "torchtrtc": "--verbose", "polygraphy": "-vv"}


def verbose_command(command: list[str]) -> list[str]:
    flag = _FLAGS.get(os.path.basename(command[0]))
    return [*command, flag] if flag and flag not in command else command


def verbose_variables(environment: dict[str, str]) -> dict[str, str]:
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(_HOOK_FOLDER), environment.get("PYTHONPATH")]))}
