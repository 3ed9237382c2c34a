"""The reports of compute-sanitizer and of cuda-memcheck before it."""

from crashtriage.model.crash import Crash, Frame, PythonFrame
from crashtriage.model.enums import GpuError, Kind
from crashtriage.runtimes.cuda.faults import fault_in, launching_line
from crashtriage.signature.names import LONGEST_NAME
from crashtriage.text.patterns import first_match, lazy
from crashtriage.text.traces.passage import Parser, Passage, Trust, frame, hexadecimal

_HEADINGS = {
    "invalid __": GpuError.ILLEGAL_ACCESS,
    "out-of-range": GpuError.ILLEGAL_ACCESS,
    "warp illegal address": GpuError.ILLEGAL_ACCESS,
    "warp out of range": GpuError.ILLEGAL_ACCESS,
    "invalid address": GpuError.ILLEGAL_ACCESS,
    "misaligned": GpuError.MISALIGNED,
    "warp misaligned": GpuError.MISALIGNED,
    "illegal instruction": GpuError.ILLEGAL_INSTRUCTION,
    "warp illegal instruction": GpuError.ILLEGAL_INSTRUCTION,
    "invalid pc": GpuError.INVALID_PC,
    "stack overflow": GpuError.STACK_OVERFLOW,
    "hardware stack overflow": GpuError.STACK_OVERFLOW,
    "warp assert": GpuError.ASSERT,
    "trace/breakpoint trap": GpuError.TRAP,
}
_HEADING = lazy(r"\s*={7,9} (\S.*)")
# Outside a code block, a web page shows the indent as one space.
_DETAIL = lazy(
    r"\s*={7,9}(?: {2,}| (?=at |by thread|Address |Access |and is|Saved host|Host Frame|Device Frame|in /))(\S.*)"
)
_FILE_AND_LINE = r"(?P<file>[^\s:]+):(?P<line>\d{1,9})"
_DEVICE_FRAMES = (
    # at row_sums(float *)+0x90 in row_sums.cu:6
    lazy(rf"^(?:at |Device Frame: ?)(?P<function>.*)\+0x[0-9a-f]+(?: in {_FILE_AND_LINE})?$"),
    # Before CUDA 12.3: at 0xda0 in /srv/fused_moe.py:175:fused_moe_kernel
    lazy(rf"^at 0x[0-9a-f]+ in (?:{_FILE_AND_LINE}:)?(?P<function>.+)"),
    # Device Frame:/srv/blur.cu:11:blur(float *) [0x30]
    lazy(rf"^Device Frame: ?(?:{_FILE_AND_LINE}:)?(?P<function>.+?)(?: \[0x[0-9a-f]+\]| \(.* : 0x[0-9a-f]+\))$"),
)
_ACCESS = lazy(r"(?:Access to|Address) (0x[0-9a-f]+) is (misaligned)?")
_PYTHON_FRAME = lazy(r"Host Frame: ?(\S+) in (\S+\.py|<\w+>):(\d{1,9})$")
# Python frames come without their folders, so the files of PyTorch's and Triton's launchers are known by name.
_LAUNCHER_FILE = lazy(
    r"(?:driver|jit|autotuner|compiler|static_\w+_launcher|triton_heuristics|utils|output_code|runtime_wrappers"
    r"|aot_autograd|eval_frame|graph_module|_ops|_tensor|_contextlib|__init__|function|functional|module|container"
    r"|linear|conv|sparse|loss|graphs?)\.py"
)


def _parse(lines: list[str], start: int) -> Passage | None:
    heading = _HEADING.match(lines[start])
    if heading is None:
        return None
    details, end = _details(lines, start + 1)
    error = next((error for words, error in _HEADINGS.items() if heading[1].lower().startswith(words)), None)
    if error is None:
        # Its host frames must not be taken for a crash's.
        return Passage(start, end, Crash(Kind.INCOMPLETE), Trust.DEBUGGER) if details else None
    access = next(filter(None, map(_ACCESS.match, details)), None)
    crash = fault_in(GpuError.MISALIGNED if access and access[2] else error, _device_frames(details))
    crash.fault.address = hexadecimal(access[1]) if access else None
    crash.python_frames = [
        PythonFrame(row[2], int(row[3]), row[1]) for row in filter(None, map(_PYTHON_FRAME.match, details))
    ]
    if crash.gpu:
        callers = (row for row in crash.python_frames if not _LAUNCHER_FILE.fullmatch(row.file))
        crash.gpu.launched_at = launching_line(callers)
    return Passage(start, end, crash, Trust.DEBUGGER)


def _details(lines: list[str], start: int) -> tuple[list[str], int]:
    """The indented lines of one report, and the index of the line after them."""
    details: list[str] = []
    for index in range(start, len(lines)):
        line = lines[index]
        if detail := _DETAIL.match(line):
            details.append(detail[1])
        elif details and line and "=====" not in line and _is_cut(details[-1]):
            details[-1] += line
        elif line or not _DETAIL.match("".join(lines[index + 1 : index + 2])):
            return details, index
    return details, len(lines)


def _is_cut(detail: str) -> bool:
    """A long kernel name may have been wrapped anywhere."""
    return len(detail) < LONGEST_NAME and detail.count("<") > detail.count(">") and "Host Frame" not in detail


def _device_frames(details: list[str]) -> list[Frame]:
    frames = []
    for detail in details:
        match = None if detail.startswith("Host Frame") else first_match(_DEVICE_FRAMES, detail)
        if match and not match["function"].startswith("__assertfail"):
            found = frame(match["function"])
            found.file, found.line = match["file"], int(match["line"]) if match["line"] else None
            frames.append(found)
    return frames


_STARTS = (
    "Invalid ",
    "Out-of-range",
    "Misaligned",
    "Illegal ",
    "Warp ",
    "Stack ",
    "Hardware ",
    "Trace/",
    "Program hit",
)
PARSER = Parser(tuple(f"======= {start}" for start in _STARTS), _parse)
