"""The prctl(2) requests in use. Python has no binding for them."""

import ctypes

_SET_DUMPABLE, _SET_NAME = 4, 15
_SET_CHILD_SUBREAPER, _GET_CHILD_SUBREAPER = 36, 37
_SET_PTRACER = 0x59616D61

_prctl = ctypes.CDLL(None).prctl
_prctl.argtypes = [ctypes.c_int, *[ctypes.c_void_p] * 4]


def allow_tracing_by_descendants_of(pid: int) -> None:
    """Yama otherwise lets only ancestors attach. Without Yama this fails, and is not needed."""
    _prctl(_SET_PTRACER, pid, 0, 0, 0)


def forbid_core() -> None:
    """A size limit of zero would not stop a core that `core_pattern` pipes to a program."""
    _prctl(_SET_DUMPABLE, 0, 0, 0, 0)


def set_name(name: bytes) -> None:
    _prctl(_SET_NAME, name, 0, 0, 0)


def adopt_orphans(wanted: bool) -> bool:
    """Whether descendants that lose their parent become our children. Gives the setting from before."""
    before = ctypes.c_int()
    _prctl(_GET_CHILD_SUBREAPER, ctypes.addressof(before), 0, 0, 0)
    _prctl(_SET_CHILD_SUBREAPER, int(wanted), 0, 0, 0)
    return bool(before.value)
