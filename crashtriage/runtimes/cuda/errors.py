"""The many names of each GPU error. The numbers and names are those of CUDA's `cudadebugger.h` and `cuda.h`."""

from crashtriage.model.enums import GpuError
from crashtriage.text.patterns import lazy

# The debugger's exceptions: cuda-gdb prints the words, and its signal is CUDA_EXCEPTION_ and the number.
_EXCEPTIONS = {
    1: ("Lane Illegal Address", GpuError.ILLEGAL_ACCESS),
    2: ("Lane User Stack Overflow", GpuError.STACK_OVERFLOW),
    3: ("Device Hardware Stack Overflow", GpuError.STACK_OVERFLOW),
    4: ("Warp Illegal Instruction", GpuError.ILLEGAL_INSTRUCTION),
    5: ("Warp Out of range Address", GpuError.ILLEGAL_ACCESS),
    6: ("Warp Misaligned Address", GpuError.MISALIGNED),
    7: ("Warp Invalid Address Space", GpuError.ILLEGAL_ACCESS),
    8: ("Warp Invalid PC", GpuError.INVALID_PC),
    9: ("Warp Hardware Stack Overflow", GpuError.STACK_OVERFLOW),
    10: ("Device Illegal Address", GpuError.ILLEGAL_ACCESS),
    11: ("Lane Misaligned Address", GpuError.MISALIGNED),
    12: ("Warp Assert", GpuError.ASSERT),
    14: ("Warp Illegal Address", GpuError.ILLEGAL_ACCESS),
    17: ("Cluster out of range address", GpuError.ILLEGAL_ACCESS),
    18: ("Cluster target block not present", GpuError.ILLEGAL_ACCESS),
    19: ("Warp Stack Canary", GpuError.STACK_OVERFLOW),
    20: ("Warp Tensor Memory Access Check", GpuError.ILLEGAL_ACCESS),
    23: ("Warp Misaligned PC", GpuError.INVALID_PC),
    24: ("Warp PC Overflow", GpuError.INVALID_PC),
    25: ("Warp Misaligned Register", GpuError.ILLEGAL_INSTRUCTION),
    26: ("Warp Illegal Instruction Encoding", GpuError.ILLEGAL_INSTRUCTION),
    27: ("Warp Illegal Instruction Parameter", GpuError.ILLEGAL_INSTRUCTION),
    28: ("Warp Out of Range Register", GpuError.ILLEGAL_INSTRUCTION),
    29: ("Warp Illegal Constant Address Access", GpuError.ILLEGAL_ACCESS),
    30: ("Warp MMU Fault", GpuError.ILLEGAL_ACCESS),
    34: ("Warp Block Not Present", GpuError.ILLEGAL_ACCESS),
    35: ("Warp User Stack Overflow", GpuError.STACK_OVERFLOW),
}
_SIGNAL_PREFIX = "CUDA_EXCEPTION_"
_NUMBERS = {words.lower(): number for number, (words, _) in _EXCEPTIONS.items()}

# The errors that a faulted kernel leaves behind, so that every later call fails. No other CUDA error is late.
_LATE_ERRORS = {
    700: (GpuError.ILLEGAL_ACCESS, "an illegal memory access was encountered", "IllegalAddress", "ILLEGAL_ADDRESS"),
    702: (GpuError.TIMEOUT, "the launch timed out and was terminated", "LaunchTimeout", "LAUNCH_TIMEOUT"),
    710: (GpuError.ASSERT, "device-side assert triggered", "Assert", "ASSERT"),
    714: (GpuError.STACK_OVERFLOW, "hardware stack error", "HardwareStackError", "HARDWARE_STACK_ERROR"),
    715: (
        GpuError.ILLEGAL_INSTRUCTION,
        "an illegal instruction was encountered",
        "IllegalInstruction",
        "ILLEGAL_INSTRUCTION",
    ),
    716: (GpuError.MISALIGNED, "misaligned address", "MisalignedAddress", "MISALIGNED_ADDRESS"),
    717: (
        GpuError.ILLEGAL_ACCESS,
        "operation not supported on global/shared address space",
        "InvalidAddressSpace",
        "INVALID_ADDRESS_SPACE",
    ),
    718: (GpuError.INVALID_PC, "invalid program counter", "InvalidPc", "INVALID_PC"),
    719: (GpuError.LAUNCH_FAILURE, "unspecified launch failure", "LaunchFailure", "LAUNCH_FAILED"),
    214: (GpuError.HARDWARE, "uncorrectable ECC error encountered", "ECCUncorrectable", "ECC_UNCORRECTABLE"),
    220: (GpuError.HARDWARE, "uncorrectable NVLink error detected", "NvlinkUncorrectable", "NVLINK_UNCORRECTABLE"),
}
LATE_SPELLINGS = {
    spelling: error
    for error, message, runtime_name, driver_name in _LATE_ERRORS.values()
    for spelling in (message, f"cudaError{runtime_name}", f"CUDA_ERROR_{driver_name}")
}
# CPUs and other accelerators have these too, so they count only beside a word of CUDA.
_COMMON_WORDS = ("misaligned address", "invalid program counter", "hardware stack error")
_MENTIONS_CUDA = lazy(r"(?i)cuda|\bcu[A-Z]|gpu|myelin|\[TRT\]|\.cuh?\b")
# Only the number: "Cuda failure: 700", "CUDA error 700", "Cuda Error in execute: 700" and Myelin's "Error 700 loading".
_BY_NUMBER = lazy(
    r"(?:(?i:cuda (?:runtime |driver )?(?:error|failure))(?: in \w+| code)?:? ?[=(]? ?"
    r"|Myelin \(.{0,120}?(?:\bError |failed \())"
    r"(\d{3})\b"
)
NUMBERED_HINTS = tuple(
    f"{lead}{number}" for number in _LATE_ERRORS for lead in (": ", "rror ", "ure ", "rror (", "failed (")
)


def signal_of(words: str) -> str | None:
    """`Warp Illegal Address` gives CUDA_EXCEPTION_14."""
    number = _NUMBERS.get(words.strip(" .").replace("-", " ").lower())
    return signal_numbered(number) if number else None


def signal_numbered(exception: int) -> str:
    return f"{_SIGNAL_PREFIX}{exception}"


def is_gpu_signal(signal: str | None) -> bool:
    return signal is not None and signal.startswith(_SIGNAL_PREFIX)


def error_of(signal: str | None) -> GpuError:
    """An exception that has no word of its own still made the launch fail."""
    if signal == "SIGTRAP":
        return GpuError.TRAP
    number = (signal or "").removeprefix(_SIGNAL_PREFIX)[:4]
    known = _EXCEPTIONS.get(int(number)) if number.isdecimal() else None
    return known[1] if known else GpuError.LAUNCH_FAILURE


def late_error_in(message: str) -> GpuError | None:
    for spelling, error in LATE_SPELLINGS.items():
        if spelling in message and (spelling not in _COMMON_WORDS or _MENTIONS_CUDA.search(message)):
            return error
    numbered = _BY_NUMBER.search(message)
    known = _LATE_ERRORS.get(int(numbered[1])) if numbered else None
    return known[0] if known else None
