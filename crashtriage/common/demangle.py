"""C++ symbol names, spelled as gdb spells them."""

import ctypes
import re
from collections.abc import Callable
from functools import cache, lru_cache

import pydemumble

LONGEST_NAME = 32 << 10  # the longest in libtorch have about 12,000 characters
_HARMLESS_LENGTH = 1 << 20
_PROCESSOR_SECONDS = 0.1
# What repeats an earlier part of a name: a substitution (S_, S2A_), a template parameter (T0_), a pack expansion (Dp).
_REPETITION = re.compile(r"S[0-9A-Z]*_|T\d*_|Dp")
# How a function's name starts, and each identifier that follows: _ZNK, then 2at and 6Tensor.
_NAME_START = re.compile(r"_Z[NKVROL]*")
_IDENTIFIER_LENGTH = re.compile(r"\d{1,4}")


@cache
def _gnu_demangler() -> Callable[[bytes], bytes | None]:
    cxa_demangle = ctypes.CDLL("libstdc++.so.6").__cxa_demangle
    cxa_demangle.restype = ctypes.c_void_p
    free = ctypes.CDLL(None).free

    def run(name: bytes) -> bytes | None:
        buffer = ctypes.c_char_p(cxa_demangle(name, None, None, None))
        text = buffer.value
        free(buffer)
        return text

    return run


@lru_cache(maxsize=8192)
def demangle(name: str) -> str:
    """The readable form of a mangled name. Any other name comes back unchanged."""
    if not name.startswith("_Z") or not name.isascii():
        return name
    if not _may_explode(name):
        return _spelled(name)
    from crashtriage.common.isolation import isolated

    # Neither demangler can be given a limit, so a child runs them. One libtorch name in a hundred comes here.
    _gnu_demangler()
    try:
        return isolated(lambda: _spelled(name), _PROCESSOR_SECONDS)
    except (OSError, RuntimeError):
        return _without_arguments(name)


def _spelled(name: str) -> str:
    # GNU's demangler gives up on some of libtorch's longest templates; LLVM's spells lambdas differently.
    by_gnu = _gnu_demangler()(name.encode())
    spelled = by_gnu.decode(errors="replace") if by_gnu else str(pydemumble.demangle(name) or name)
    return spelled if len(spelled) <= LONGEST_NAME else _without_arguments(name)


def _may_explode(name: str) -> bool:
    """A repetition can double the length, as it stands for at most all that came before its first use."""
    length, position = 0, 0
    sizes: dict[str, int] = {}
    for repetition in _REPETITION.finditer(name):
        length += repetition.start() - position
        position = repetition.end()
        if repetition[0].startswith("S"):
            length += sizes.setdefault(repetition[0], length)
        else:
            length *= 2
        if length > _HARMLESS_LENGTH:
            return True
    return False


def _without_arguments(name: str) -> str:
    """`_ZN2at3addI...` gives `at::add<...>`."""
    start = _NAME_START.match(name)
    position = start.end() if start else 0
    identifiers = []
    while length := _IDENTIFIER_LENGTH.match(name, position):
        position = length.end() + int(length[0])
        identifiers.append(name[length.end() : position])
    if not identifiers:
        return name[:LONGEST_NAME]
    return "::".join(identifiers)[:LONGEST_NAME] + "<...>"
