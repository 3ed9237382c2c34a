"""Single lines that tell of a GPU fault: a kernel's assertion, a late error, and the driver's Xid in the system log."""

import os

from crashtriage.model.crash import Assertion, Crash, Frame, GpuFault, Process, Thrown
from crashtriage.model.enums import GpuError, Kind
from crashtriage.runtimes.cuda.errors import LATE_SPELLINGS, NUMBERED_HINTS, late_error_in
from crashtriage.runtimes.cuda.faults import fault_in
from crashtriage.runtimes.cuda.kernels import ATEN, kernel_name
from crashtriage.text.patterns import lazy
from crashtriage.text.traces.passage import Parser, Passage

_LONGEST = 4000
# Loss.cu:250: nll_loss_forward: block: [0,0,0], thread: [1,0,0] Assertion `t >= 0 && t < n_classes` failed.
_WHO_ASSERTS = lazy(r": block: \[[\d,]+\], thread: \[[\d,]+\] Assertion `?(.*?)`? failed")
_ASSERTION_SITE = lazy(r"(?:^|(?<=[\s\]]))((?:[A-Z]:)?[^\s:\]]+|<[\w .]+>):(\d{1,9})(?:: (.*)|$)")
# Windows builds print no function, and Triton prints one of several placeholders.
_NAMELESS = lazy(r"|unknown|<module>|_call_with_frames_removed|.*(?:operator ?\(\)|lambda).*")
_ATENS_FILE = lazy(r"ATen[/\\]native[/\\]|[/\\]THC[/\\]")
# These assert in a lambda, which has no name, but each file runs it in one kernel.
_KERNEL_OF_FILE = {
    "IndexKernel.cu": "index_elementwise_kernel",
    "ScatterGatherKernel.cu": "_scatter_gather_elementwise_kernel",
}

# A program reports an error after a word for it and some punctuation; a person just writes of it.
_REPORTED = lazy(
    r"(?i)(?:error|fail(?:ed|ure)|exception|assert|fatal|what\(\)|cuda runtime|myelin|\[E\]|status)"
    r"(?:\b[^:=(\[\"'`]{0,60}| ?\]? ?)[:=(\[\"']"
)
# Source code, a passing test, PyTorch's pointer to the docs, and the title of a report.
_NOT_A_REPORT = lazy(
    r"\b(?:PASSED|SKIPPED|XFAIL)\b|Search for `|^\s*(?:#|//|(?:if|elif|case|assert|with|return)\b|self\.|\"\w+\": )"
    r"|^\s*(?:I|We|My|This|It|When) [a-z]"
)

# NVRM: Xid (PCI:0000:0a:00): 31, pid=13332, name=python, Ch 00000010, intr 00000000. MMU Fault: ENGINE GRAPHICS
_XID = lazy(r"NVRM: Xid \([^)]{1,40}\): (\d{1,4}),(?: pid=(\d{1,10}),)?(?: name=([^,<]{1,32}),)?.*")
_XID_ERRORS = {
    13: GpuError.LAUNCH_FAILURE,  # a graphics engine exception, whose own words may say more
    31: GpuError.ILLEGAL_ACCESS,
    43: GpuError.LAUNCH_FAILURE,
    # Uncorrectable memory errors, NVLink errors, and a GPU that has fallen off the bus.
    **dict.fromkeys((48, 64, 74, 79, 94, 95, 140), GpuError.HARDWARE),
}
_XID_WORDS = {
    "Out Of Range Address": GpuError.ILLEGAL_ACCESS,
    "MMU Fault": GpuError.ILLEGAL_ACCESS,
    "Invalid Address Space": GpuError.ILLEGAL_ACCESS,
    "Misaligned Address": GpuError.MISALIGNED,
    "Illegal Instruction": GpuError.ILLEGAL_INSTRUCTION,
}


def _parse_assertion(lines: list[str], start: int) -> Passage | None:
    line = lines[start][-_LONGEST:]
    failed = _WHO_ASSERTS.search(line)
    site = _ASSERTION_SITE.search(line, 0, failed.start()) if failed else None
    if failed is None or site is None:
        return None
    file, number, expression = site[1], int(site[2]), failed[1]
    kernel = _asserting_kernel(file, site[3] or "", expression)
    crash = fault_in(GpuError.ASSERT, [Frame(kernel, file=file, line=number)])
    crash.gpu = GpuFault(GpuError.ASSERT, kernel, f"{file}:{number}")
    crash.assertion = Assertion(expression, expression, file, number, kernel)
    # Every thread of the kernel prints it.
    ending, end = line[failed.start(1) :], start + 1
    while end < len(lines) and lines[end].endswith(ending) and site[0] in lines[end]:
        end += 1
    return Passage(start, end, crash)


def _asserting_kernel(file: str, function: str, expression: str) -> str | None:
    is_atens = _ATENS_FILE.search(file) is not None
    if _NAMELESS.fullmatch(function.partition(" [with ")[0]):
        kernel = _KERNEL_OF_FILE.get(os.path.basename(file.replace("\\", "/")))
        return ATEN + kernel if kernel and is_atens and "index out of bounds" in expression else None
    name = kernel_name(function)
    return ATEN + name if name and is_atens and name.isidentifier() else name


def _parse_late_error(lines: list[str], start: int) -> Passage | None:
    line = lines[start][:_LONGEST].strip()
    error = late_error_in(line)
    if error is None or _NOT_A_REPORT.search(line) or not _REPORTED.search(line):
        return None
    return Passage(start, start + 1, Crash(Kind.CRASH, gpu=GpuFault(error), exception=Thrown(None, line)))


def _parse_xid(lines: list[str], start: int) -> Passage | None:
    xid = _XID.search(lines[start][:_LONGEST])
    error = _XID_ERRORS.get(int(xid[1])) if xid else None
    if xid is None or error is None:
        return None
    if error is GpuError.LAUNCH_FAILURE:
        error = next((named for words, named in _XID_WORDS.items() if words in xid[0]), error)
    process = Process(int(xid[2]) if xid[2] else None, xid[3])
    crash = Crash(Kind.CRASH, gpu=GpuFault(error), exception=Thrown(None, xid[0]), process=process)
    return Passage(start, start + 1, crash)


PARSERS = (
    Parser(("], thread: [",), _parse_assertion),
    Parser((*LATE_SPELLINGS, *NUMBERED_HINTS), _parse_late_error),
    Parser(("NVRM: Xid",), _parse_xid),
)
