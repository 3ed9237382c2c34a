"""The fast path gives the frames that plain gdb gives."""

import pytest

from crashtriage.process.debugger.mi import Gdb, quoted
from crashtriage.signature.names import normalise
from crashtriage.signature.verdict import triage
from tests.support import (
    FIXTURES,
    PYTHON,
    analysed,
    caught,
    compile_native,
    functions,
    gdb_output,
    masked_error_core,
    own_core,
    read,
)

_PHYSICAL_FRAMES = """python
frame = gdb.newest_frame()
while frame:
    if frame.type() not in (gdb.INLINE_FRAME, gdb.TAILCALL_FRAME):
        print("pc", frame.pc())
    frame = frame.older()
"""


def check_against_gdb(program, core, tmp_path):
    (tmp_path / "script").write_text(_PHYSICAL_FRAMES)
    output = gdb_output("-x", tmp_path / "script", "-ex", "bt", program, core)
    crash = analysed(core)
    theirs = [int(line.split()[1]) for line in output.splitlines() if line.startswith("pc ")]
    ours = [frame["address"] for frame in crash["frames"] if not frame["inlined"]]
    assert ours == theirs
    (pasted,) = read(output)
    names = {
        frame.address: frame.function
        for frame in pasted.frames
        if frame.module and frame.function and not frame.module.startswith("libc.")
    }
    for frame in crash["frames"]:
        if frame["address"] in names and not names[frame["address"]].startswith("_Z"):
            assert normalise(frame["function"]) == normalise(names[frame["address"]])
    assert triage(pasted).signature.id == crash["signature"]["id"]


@pytest.mark.parametrize(
    "mode", ["write_null", "jump_wild", "free_twice", "fail_assertion", "on_threads", "abort_in_parser"]
)
def test_native_faults(faults, mode, tmp_path):
    check_against_gdb(faults, own_core([faults, mode], tmp_path / "core"), tmp_path)


def test_stripped_program(tmp_path):
    program = compile_native(FIXTURES / "faults.c", tmp_path / "bare", "-O1", "-s", "-w", "-pthread")
    check_against_gdb(program, own_core([program, "write_null"], tmp_path / "core"), tmp_path)


@pytest.mark.parametrize("fixture", ["interpreter_fault.py", "tensorrt_freed_weights.py"])
@pytest.mark.wheels
def test_wheels(fixture, tmp_path):
    check_against_gdb(PYTHON, own_core([PYTHON, FIXTURES / fixture], tmp_path / "core"), tmp_path)


@pytest.mark.wheels
def test_masked_error(tmp_path):
    check_against_gdb(PYTHON, masked_error_core(PYTHON, tmp_path / "core"), tmp_path)


@pytest.mark.wheels
def test_segment_driver(segment_driver, segment_core, tmp_path):
    check_against_gdb(segment_driver[0], segment_core, tmp_path)


def test_debug_info_gives_lines_and_inlined_frames(tmp_path):
    source = tmp_path / "inline.c"
    source.write_text(
        "static inline void inner(volatile int *p) { *p = 1; }\nint *volatile nowhere;\n"
        "int main() { inner(nowhere); return 0; }\n"
    )
    crash = caught(compile_native(source, tmp_path / "inline", "-O2", "-g"))
    assert [(frame["function"], frame["line"], frame["inlined"]) for frame in crash["frames"]] == [
        ("inner", 1, True),
        ("main", 3, False),
    ]


def test_callers_of_generated_code_are_found(tmp_path):
    source = tmp_path / "jit.c"
    source.write_text(
        "#include <string.h>\n#include <sys/mman.h>\n"
        "int main() { void *code = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);\n"
        '  memcpy(code, "\\x6a\\x00\\x6a\\x07\\x0f\\x0b", 6); ((void (*)(void))code)(); return 0; }\n'
    )
    crash = caught(compile_native(source, tmp_path / "jit", "-O1"), status=132)
    assert functions(crash) == [None, "main"]
    assert crash["frames"][1]["scanned"]


BOTH_IN_GENERATED_CODE = r"""
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
static char *code;
static volatile int is_spinning;
void *worker(void *unused) { while (!is_spinning) {} ((void (*)(void))(code + 64))(); return 0; }
int main() {
  pthread_t thread;
  code = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(code, "\x6a\x00\x6a\x07\xc6\x07\x01\xeb\xfe", 9);  /* push twice, set the flag, and spin */
  memcpy(code + 64, "\x6a\x00\x6a\x07\x0f\x0b", 6);
  pthread_create(&thread, 0, worker, 0);
  ((void (*)(volatile int *))code)(&is_spinning);
  return 0;
}
"""


def test_the_main_threads_callers_are_found_when_a_worker_crashes(tmp_path):
    (tmp_path / "jit.c").write_text(BOTH_IN_GENERATED_CODE)
    crash = caught(compile_native(tmp_path / "jit.c", tmp_path / "jit", "-O1", "-g", "-pthread"), status=132)
    assert functions(crash)[:2] == [None, "worker"]
    assert functions(crash["other_threads"][0]) == [None, "main"]


def test_text_cannot_leave_an_mi_argument(tmp_path):
    folder = tmp_path / 'a "b"\\\n-gdb-exit é'
    folder.mkdir()
    gdb = Gdb()
    gdb.ask(f"-environment-cd {quoted(str(folder))}")
    assert gdb.ask("-environment-pwd")["cwd"] == str(folder)
    gdb.close()


_REALIGNING_FUNCTION = r"""
#include <signal.h>
#include <stdlib.h>
static void again(int number) { raise(number); }
// An over-aligned local beside one of variable size makes the unwind rules read the stack, as AVX kernels' do.
__attribute__((noinline)) int realigned(volatile int *pointer, int size) {
  volatile char aligned[64] __attribute__((aligned(64))), variable[size];
  aligned[0] = variable[0] = 1;
  return *pointer;
}
int main(int count, char **words) {
  stack_t stack = {.ss_sp = malloc(1 << 16), .ss_size = 1 << 16};
  struct sigaction action = {.sa_handler = again, .sa_flags = SA_ONSTACK | SA_NODEFER | SA_RESETHAND};
  sigaltstack(&stack, 0);
  sigaction(SIGSEGV, &action, 0);
  return realigned((int *)16, count) + 1;
}
"""


def test_a_handler_on_an_alternate_stack_over_a_function_that_realigns_its_own(tmp_path):
    (tmp_path / "realign.c").write_text(_REALIGNING_FUNCTION)
    program = compile_native(tmp_path / "realign.c", tmp_path / "realign", "-O0")
    for crash in (caught(program, options=["--core", tmp_path / "core"]), analysed(tmp_path / "core")):
        assert (functions(crash), crash["fault"]["address"]) == (["realigned", "main"], 16)


_POOL = r"""
#include <pthread.h>
#include <unistd.h>
static _Atomic int waiting;
static void wait_here(void) { waiting++; for (;;) pause(); }
static void *left(void *unused) { wait_here(); return 0; }
static void *right(void *unused) { wait_here(); return 0; }
int main() {
  pthread_t thread;
  for (int i = 0; i < 40; i++) pthread_create(&thread, 0, i % 4 ? left : right, 0);
  while (waiting < 40) usleep(1000);
  return *(volatile int *)0;
}
"""


def test_threads_that_wait_at_one_place_keep_their_own_callers(tmp_path):
    (tmp_path / "pool.c").write_text(_POOL)
    crash = caught(compile_native(tmp_path / "pool.c", tmp_path / "pool", "-O0", "-pthread"))
    callers = [name for thread in crash["other_threads"] for name in functions(thread) if name in ("left", "right")]
    assert (callers.count("left"), callers.count("right")) == (30, 10)


def test_frames_that_take_much_stack(tmp_path):
    (tmp_path / "large.c").write_text(
        "int inner(void) { volatile char large[1 << 20]; large[0] = 0; return *(volatile int *)0; }\n"
        "int outer(void) { volatile char large[1 << 20]; large[0] = 0; return inner(); }\n"
        "int main() { return outer(); }\n"
    )
    assert functions(caught(compile_native(tmp_path / "large.c", tmp_path / "large"))) == ["inner", "outer", "main"]
