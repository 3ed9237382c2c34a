import string

import pytest

from crashtriage.common.demangle import demangle
from tests.support import analysed

_DIGITS = string.digits + string.ascii_uppercase


def doubling(times):
    """lib::f<A, P<A, A>, P<P<A, A>, P<A, A>>, ...>"""
    pairs = "".join(f"S2_IS{digit}_S{digit}_E" for digit in _DIGITS[3 : 3 + times])
    return f"_ZN3lib1fI1A1PIS1_S1_E{pairs}EEvv"


def test_a_name_that_doubles_a_few_times_is_spelled_out():
    assert demangle(doubling(1)) == "void lib::f<A, P<A, A>, P<P<A, A>, P<A, A> > >()"


@pytest.mark.parametrize("times", [13, 22, 32])
def test_a_name_that_doubles_too_often_is_cut(times):
    assert demangle(doubling(times)) == "lib::f<...>"


def test_a_name_that_only_looks_dangerous_is_spelled_out():
    assert demangle("_Z1fIiEv" + "T_" * 40) == f"void f<int>({', '.join(['int'] * 40)})"


def test_a_backtrace_with_such_a_name_gives_a_small_record(tmp_path):
    (tmp_path / "log").write_text(
        "*** Error in `app': free(): invalid pointer: 0x0000000001234560 ***\n======= Backtrace: =========\n"
        f"/lib/libx.so({doubling(22)}+0x1c)[0x7f0000001000]\n/lib/libx.so(start+0x2c)[0x7f0000002000]\n"
    )
    assert analysed(tmp_path / "log")["frames"][0]["function"] == "lib::f<...>"
