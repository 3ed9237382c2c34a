"""Recognises a process that died of a GPU fault, and finds the thread that launched the kernel.

Decoders run in the order of their folders, so those of the graph runtimes see what this one decides.
"""

from crashtriage.memory.scene import Scene, StoppedThread
from crashtriage.memory.stacks import OUTERMOST
from crashtriage.model.crash import Crash, GpuFault, Node
from crashtriage.runtimes.cuda.errors import late_error_in
from crashtriage.runtimes.cuda.faults import launching_line
from crashtriage.runtimes.pytorch.decoder import operators_in
from crashtriage.text.patterns import lazy

_LAUNCH = lazy(r"cu(?:Launch(?:Cooperative)?Kernel|GraphLaunch)")
_ABORTING = lazy(r"libc[.-]|libpthread")
_DRIVER = ("libcuda.", "libcudadebugger.")
_BEFORE_EVERY_FRAME = -1


def decode(scene: Scene) -> None:
    crash = scene.crash
    if _was_aborted_after_a_dump(scene):
        crash.gpu = GpuFault()
    elif crash.exception and (error := late_error_in(crash.exception.message or "")):
        crash.gpu = GpuFault(error)
    elif crash.gpu is None:
        return
    launcher = _launching_thread(scene)
    if launcher is None:
        scene.node_depth = _BEFORE_EVERY_FRAME  # whatever node is running now did not cause it
        return
    _show_first(scene, launcher)
    _describe_launch(scene, crash.gpu, launcher)


def _was_aborted_after_a_dump(scene: Scene) -> bool:
    """The driver writes a GPU core on a thread of its own, and then aborts there."""
    if scene.crash.signal != "SIGABRT" or scene.variables.get("CUDA_ENABLE_COREDUMP_ON_EXCEPTION", "0") == "0":
        return False
    modules = [frame.module or "" for frame in scene.crash.frames]
    callers = [module for module in modules if not _ABORTING.match(module)]
    return bool(callers) and all(module.startswith(_DRIVER) for module in callers) and not scene.crash.abort_message


def _launching_thread(scene: Scene) -> StoppedThread | None:
    """Only a launch that waits for its kernel is sure to be the one that faulted."""
    if scene.variables.get("CUDA_LAUNCH_BLOCKING") != "1":
        return None
    launching = [held for held in scene.threads if any(_LAUNCH.match(frame.function or "") for frame in held.stack)]
    return launching[0] if len(launching) == 1 else None


def _show_first(scene: Scene, launcher: StoppedThread) -> None:
    crash: Crash = scene.crash
    scene.threads = [launcher, *(held for held in scene.threads if held is not launcher)]
    first, *crash.other_threads = (held.thread for held in scene.threads)
    crash.thread_id, crash.thread_name = first.id, first.name
    crash.frames, crash.python_frames = first.frames, first.python_frames


def _describe_launch(scene: Scene, gpu: GpuFault, launcher: StoppedThread) -> None:
    gpu.launched_at = launching_line(launcher.thread.python_frames)
    # The outermost operator below Python is the one that the model called: embedding, not its index_select.
    in_python = [frame.native_index for frame in launcher.thread.python_frames if frame.native_index is not None]
    if operators := operators_in(launcher.thread.frames[: min(in_python, default=None)]):
        scene.offer_node(Node(operators[-1], source=gpu.launched_at), OUTERMOST)
