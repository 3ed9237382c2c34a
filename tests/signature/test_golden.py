"""People search trackers for ids, so an id that was right never changes."""

import pytest

from crashtriage.model.crash import Crash, Frame, Thread
from crashtriage.pipeline import sign
from crashtriage.report.stacks import short_stack
from crashtriage.signature import evidence, verdict
from tests.support import FIXTURES, ROOT, case_of, read

GOLDEN = dict(line.split("\t") for line in (ROOT / "tests/signature/golden.tsv").read_text().splitlines())


def ids_in(name):
    return " ".join(sign(crash).verdict.signature.id or "-" for crash in read((FIXTURES / name).read_bytes()))


@pytest.mark.parametrize("name", GOLDEN)
def test_the_id_of_a_fixture(name):
    assert ids_in(name) == GOLDEN[name]


def test_rewording_a_report_changes_no_id(monkeypatch):
    monkeypatch.setattr(verdict, "NATIVE_FRAMES", evidence.NATIVE_FRAMES._replace(words="other words", joint=" at "))
    assert ids_in("pastes/001-gdb-ttrt-interpreter-callstack.txt") == "ct1-b25e99197970"


def torch_frames(*names):
    return [Frame(name, "libtorch_cpu.so") for name in names]


KERNEL = torch_frames("at::native::add_kernel(at::TensorIteratorBase&)")
WORKER = [*KERNEL, Frame(None, "libgomp.so.1", 0x1234), Frame("start_thread", "libc.so.6")]


def leader(operator):
    callers = torch_frames(f"at::_ops::{operator}_Tensor::call(at::Tensor const&)")
    return [Frame("GOMP_parallel", "libgomp.so.1"), *callers, Frame("_PyEval_EvalFrameDefault")]


def signature(frames, *others):
    threads = [Thread(frames=other) for other in others]
    return verdict.triage(Crash("crash", frames=frames, other_threads=threads)).signature.id


def test_it_does_not_matter_which_openmp_thread_wins():
    on_the_leader = signature(KERNEL + leader("sub"), WORKER)
    assert signature(WORKER, WORKER, leader("sub")) == on_the_leader
    assert signature(WORKER, leader("add")) != on_the_leader


def test_a_worker_blames_the_kernel_that_its_leader_does():
    wrapper = torch_frames("void c10::function_ref<void ()>::callback_fn<at::native::add_kernel(int)::{lambda()#1}>()")
    opening, *callers = leader("add")
    crash = Crash("crash", frames=wrapper + WORKER[1:], other_threads=[Thread(frames=[opening, *KERNEL, *callers])])
    blame = verdict.triage(crash).blame
    assert (blame.function, blame.frame_index) == ("at::native::add_kernel", 0)


def test_a_worker_borrows_no_callers_when_two_teams_run():
    assert signature(WORKER, leader("sub"), leader("rsub")) == signature(WORKER)


@pytest.mark.parametrize("worker", [WORKER, WORKER[1:]], ids=["in a kernel", "in no named code"])
def test_a_workers_report_keeps_to_its_own_frames(worker):
    opening, *callers = leader("sub")
    plumbing = torch_frames(*["c10::impl::wrap_kernel_functor_unboxed_::call()"] * 3)
    frames = [opening, *plumbing, *torch_frames("at::native::reduce_rows()"), *callers]
    case = case_of(Crash("crash", frames=worker, other_threads=[Thread(frames=frames)]))
    assert short_stack(case)[0].startswith("#0")
    assert case.verdict.blame.frame_index in (None, *range(len(worker)))
