"""Real traps, with the divisor in each kind of place that an instruction can name."""

import pytest

from crashtriage.process.capture.division import explain_division
from tests.support import caught, compile_native

SMALLEST_64 = "movabs $0x8000000000000000, %rax; cqto"
SMALLEST_32 = "mov $0x80000000, %eax; cltd"
# Other registers and neighbouring memory hold the other culprit, so that a misread operand gives the wrong answer.
TRAPS = {
    "register": (f"{SMALLEST_64}; xor %ecx, %ecx; mov $-1, %r9; idiv %r9", "overflow"),
    "smallest by zero": (f"{SMALLEST_64}; mov $-1, %rcx; xor %r9d, %r9d; idiv %r9", "by zero"),
    "low half": (f"{SMALLEST_32}; movabs $0xffffffff00000000, %rcx; idiv %ecx", "by zero"),
    "stack": (f"{SMALLEST_32}; push $0; push $-1; push $0; idivl 8(%rsp)", "overflow"),
    "indexed": (f"{SMALLEST_64}; push $0; push $-1; push $0; push $0; mov $3, %r12; idivq -8(%rsp,%r12,8)", "overflow"),
    "relative": (f"{SMALLEST_64}; idivq 1f(%rip); .quad 0; 1: .quad -1, 0", "overflow"),
    "byte": ("mov $-128, %ax; mov $0xff00, %ecx; idiv %ch", "overflow"),
    "wide dividend": ("mov $9, %edx; mov $2, %ecx; div %rcx", None),
}


@pytest.mark.parametrize(("instructions", "reason"), TRAPS.values(), ids=TRAPS)
def test_the_reason_for_a_trap(tmp_path, instructions, reason):
    (tmp_path / "trap.c").write_text(f'int main(void) {{ __asm__("{instructions}"); }}')
    crash = caught(compile_native(tmp_path / "trap.c", tmp_path / "trap"), status=136)
    assert crash["fault"]["division"] == reason


def test_without_the_instruction_only_an_ordinary_dividend_is_conclusive():
    names = ("rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", *(f"r{number}" for number in range(8, 16)))
    registers = dict.fromkeys(names, 0)
    assert explain_division(registers | {"rax": 640}, None) == "by zero"
    assert explain_division(registers | {"rax": 1 << 31, "rdx": (1 << 32) - 1}, None) is None
    assert explain_division({"rax": 640}, None) is None
