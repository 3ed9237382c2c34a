"""C++ symbol names, spelled as gdb spells them."""

import ctypes
from collections.abc import Callable
from functools import cache, lru_cache

import pydemumble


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
    # GNU's demangler gives up on some of libtorch's longest templates; LLVM's spells lambdas differently.
    spelled = _gnu_demangler()(name.encode())
    return spelled.decode(errors="replace") if spelled else str(pydemumble.demangle(name) or name)
