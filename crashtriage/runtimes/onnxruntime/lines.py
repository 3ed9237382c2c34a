"""ONNX Runtime in text: its messages put a C++ signature before what went wrong."""

from crashtriage.model.crash import Crash
from crashtriage.text.hooks import Surroundings
from crashtriage.text.patterns import lazy

_ERROR_TYPE = "ONNXRuntimeError"
# /src/core/framework/ort_value.h:102 const T& OrtValue::Get() const [with T = Tensor] IsTensor() was false.
_SITE = lazy(r"(?:^|(?<= ))\S{0,400}?(\w{1,100}\.(?:cc|h|cpp|cu):\d{1,9}) (?=[^(]{0,200}::)")
_GCC_SIGNATURE = lazy(r"(?:[\w:<>,*&~ ]{0,300})?\w::[\w:<>,*&~ ]{1,300}\(")
_MSVC_SIGNATURE = lazy(r"\S+::\S+(?: \(\))? ")
_AFTER_SIGNATURE = lazy(r"(?:::<lambda\(.{0,300}?\)>)?(?: const)?(?: \[with .{1,1000}?\])? ")
# DirectML: Impl.cpp(1856)\onnxruntime.DLL!7FFF12A2ABAA: (caller: 7FFF12A2A8B5) Exception(1) tid(59c) 80070057 ...
_WINDOWS_SITE = lazy(
    r"\S{0,400}?(\w{1,100}\.(?:cpp|h))\((\d{1,9})\)\S* (?:\(caller: \w+\) )?\w+\(\d+\) tid\(\w+\) (.*)"
)
# The machine that it happened on, and what is left of quotes round the message.
_NOISE = lazy(r""" ; GPU=-?\d+ ; hostname=\S*|\\(?=['"])|(?:\\n|[\\"`])+$""")


def amend(crash: Crash, around: Surroundings) -> None:
    thrown = crash.exception
    if thrown and thrown.type == _ERROR_TYPE and thrown.message:
        thrown.message = "\n".join(_without_signatures(_NOISE.sub("", line)) for line in thrown.message.split("\n"))


def _without_signatures(line: str) -> str:
    """The site moves to the end, since signatures differ between compilers and the words matter more."""
    if by_directml := _WINDOWS_SITE.match(line):
        return f"{by_directml[3].strip()} ({by_directml[1]}:{by_directml[2]})"
    sites = []
    while (site := _SITE.search(line)) and (end := _end_of_signature(line, site.end())):
        sites.append(site[1])
        line = line[: site.start()] + line[end:]
    return f"{line.strip()} ({sites[-1]})" if sites else line


def _end_of_signature(line: str, start: int) -> int | None:
    by_msvc = _MSVC_SIGNATURE.match(line, start)
    by_gcc = _GCC_SIGNATURE.match(line, start)
    if by_msvc and "\\" in line[:start] and "(" not in by_msvc[0].removesuffix(" () "):
        return by_msvc.end()
    if by_gcc is None:
        return None
    depth = 0
    for index in range(by_gcc.end() - 1, len(line)):
        depth += {"(": 1, ")": -1}.get(line[index], 0)
        if depth == 0 and (after := _AFTER_SIGNATURE.match(line, index + 1)):
            return after.end()
    return None
