"""The version, the command and the settings that trtexec and TensorRT's samples print."""

import shlex
from contextlib import suppress

from crashtriage.model.crash import Crash
from crashtriage.text.patterns import lazy

# &&&& RUNNING TensorRT.trtexec [TensorRT v100300] [b26] # trtexec --onnx=model.onnx
_BANNER = lazy(r"&&&& \w+ TensorRT[\w.-]* (?:\[TensorRT[\w-]* v(\d{4,8})\] )?(?:\[b\d+\] )?# (.*)")
_LIBRARY_VERSION = lazy(r"libnvinfer\.so\.(\d+\.\d+\.\d+)")
_SETTING = lazy(r'(?m)^ *\[I\] (Precision|Workspace|Input build shape[^:"\n]*): (.+)')
_LONGEST_COMMAND = 4000


def add_context(crash: Crash, lines: list[str], text: str) -> None:
    versions = crash.environment.versions
    if "&&&& " in text and (banner := _BANNER.search(text)):
        if banner[1]:
            # The banner has 8.2.1 where the issue form has 8.2.1.8.
            versions.setdefault("tensorrt", _banner_version(banner[1]))
        with suppress(ValueError):
            crash.command = crash.command or shlex.split(banner[2][:_LONGEST_COMMAND])
    if "libnvinfer.so." in text and (library := _LIBRARY_VERSION.search(text)):
        versions.setdefault("tensorrt", library[1])
    if "[I] Precision" in text:
        settings = {label.lower().replace(" ", "_"): value.strip("[], ") for label, value in _SETTING.findall(text)}
        crash.settings = settings | crash.settings


def _banner_version(digits: str) -> str:
    """v8201 is 8.2.1, and v100001 is 10.0.1."""
    major, minor = (digits[:1], digits[1:2]) if len(digits) == 4 else (digits[:2], digits[2:-2])
    return f"{major}.{int(minor or 0)}.{int(digits[-2:])}"
