"""Whether a crash in TensorRT came while it built an engine, for when no log says so."""

from __future__ import annotations

import re
from pathlib import Path

from crashtriage.common.small_files import small_text
from crashtriage.memory.reader import Reader
from crashtriage.memory.scene import Scene, StoppedThread
from crashtriage.memory.stacks import depths_in, register_pointers

_BUILDER = re.compile(r"lib(nvinfer|tensorrt_rtx|myelin)")
_THREAD_LIBRARY = re.compile(r"lib(c|pthread|stdc\+\+)[.-]")
# These exist only during a build: nvinfer1::builder::StdEngineBuildContext
_BUILD_CLASS = re.compile(r"nvinfer1::builder::(\w*BuildContext|MyelinBuilder)")
# A build's two arguments: nvinfer1::BuilderConfig, or nvinfer1::Wrapper<nvinfer1::INetworkDefinition, ...>
_ARGUMENT_CLASS = re.compile(r"nvinfer1::(?:Wrapper<nvinfer1::I)?(BuilderConfig|Network)(?:Definition)?\b")
_BUILD_CALL = re.compile(r"\.build_(serialized_network\w*|engine\w*|cuda_engine)\(")
_MOST_THREADS = 4


def is_in_a_build(scene: Scene, reader: Reader) -> bool:
    if not depths_in(scene.threads[0], _BUILDER):
        return False
    return any(_line_builds(held) or _holds_a_build(reader, held) for held in _working_threads(scene))


def _working_threads(scene: Scene) -> list[StoppedThread]:
    """The crashed thread, and if TensorRT itself started it, the threads that it may be working for."""
    crashed = scene.threads[0]
    libraries = [frame.module or "" for frame in crashed.thread.frames]
    starters = [name for name in libraries if not _THREAD_LIBRARY.match(name)]
    if not starters or not _BUILDER.match(starters[-1]):
        return [crashed]
    inside = [held for held in scene.threads if depths_in(held, _BUILDER)]
    return sorted(inside, key=lambda held: -len(held.stack))[:_MOST_THREADS]


def _line_builds(held: StoppedThread) -> bool:
    if not held.thread.python_frames:
        return False
    caller = held.thread.python_frames[0]
    number = caller.line or 0
    line = "".join(small_text(Path(caller.file)).split("\n")[number - 1 : number]).partition("#")[0]
    # A line that also loads the engine may have crashed in either call.
    return bool(_BUILD_CALL.search(line)) and "deserialize" not in line


def _holds_a_build(reader: Reader, held: StoppedThread) -> bool:
    arguments = set()
    # From the outside in, as the entry point holds the arguments.
    for name in map(reader.class_of, register_pointers(held, depths_in(held, _BUILDER)[::-1])):
        if argument := _ARGUMENT_CLASS.match(name):
            arguments.add(argument[1])
        if _BUILD_CLASS.match(name) or len(arguments) == 2:
            return True
    return False
