import pytest

from benchmarks.accuracy import PASTES, first_crash, pair_counts, scored_labels
from crashtriage.model.crash import Crash, Frame
from crashtriage.rules.runtime import COMPONENT_RULES, FRAME_RULES, any_of
from crashtriage.signature.names import module_stem, normalise
from crashtriage.signature.verdict import triage
from tests.support import FIXTURES, caught, compile_native, crashtriage


def signature(*frames):
    return triage(
        Crash("crash", frames=[Frame(frame) if isinstance(frame, str) else frame for frame in frames])
    ).signature.id


def test_same_bug_pairs_merge_and_no_others():
    labels = scored_labels()
    ids = [triage(first_crash(PASTES / label["file"])).signature.id for label in labels]
    assert pair_counts([label["group"] for label in labels], ids) == (20, 20, 0)


def test_rules_are_valid():
    for rule in (*FRAME_RULES, *COMPONENT_RULES):
        assert not any(
            any_of(patterns).fullmatch("") for patterns in (rule.functions, rule.modules, rule.files) if patterns
        )


@pytest.mark.parametrize(
    ("spelled", "base"),
    [
        ("bool a::B::run<false>(std::vector<int, std::allocator<int> >&) const [clone .isra.0]", "a::B::run"),
        ("at::native::AVX2::(anonymous namespace)::k(int)::{lambda()#1}::operator()() const", "at::native::k"),
        ("at::native::DEFAULT::k(int)::'lambda'()::operator()() const", "at::native::k"),
        ("std::ostream& a::operator<< <char>(std::ostream&)", "a::operator<<"),
        ("operator new(unsigned long)", "operator new"),
        ("a::B::name[abi:cxx11]() const &", "a::B::name"),
        ("a::B::operator()(int)", "a::B::operator()"),
        ("__GI_raise", "raise"),
        ("step.part.0", "step"),
        ("memcpy@@GLIBC_2.14", "memcpy"),
    ],
)
def test_names(spelled, base):
    assert normalise(spelled).base == base


def test_module_stems():
    names = (
        "libnvinfer.so.10.0.1",
        "libgomp-a34b3233.so.1",
        "_C.cpython-311-x86_64-linux-gnu.so",
        "libc-2.31.so",
        "libpython3.11.so.1.0",
    )
    assert list(map(module_stem, names)) == ["libnvinfer", "libgomp", "_C", "libc", "libpython"]


def test_garbage_on_top_changes_nothing():
    real = ("torch::jit::InterpreterStateImpl::callstack() const", "torch::jit::InterpreterStateImpl::handleError()")
    assert (
        len(
            {
                signature(*top, *real)
                for top in ([], [Frame(address=0)], ["main_arena"], ["torch::jit::Graph::~Graph()"])
            }
        )
        == 1
    )


def test_recursion_depth_changes_nothing():
    assert signature("a::leaf()", *["a::walk()"] * 2, "main") == signature("a::leaf()", *["a::walk()"] * 90, "main")
    assert signature(*["a::ping()", "a::pong()"] * 10) == signature("a::leaf()", *["a::pong()", "a::ping()"] * 30)


def test_converters_that_are_lambdas_differ():
    def converter(number):
        lambda_name = f"torch_tensorrt::impl::(anonymous namespace)::{{lambda(Ctx*)#{number}}}"
        return signature(
            f"std::_Function_handler<bool (Ctx*), {lambda_name}>::_M_invoke(std::_Any_data const&)",
            "torch_tensorrt::AddLayer()",
        )

    assert converter(1) != converter(2)


def test_a_throw_and_a_fault_in_one_function_differ():
    assert signature("__cxa_throw", "a::f()", "a::g()") != signature("a::f()", "a::g()")


def test_thin_evidence_gives_no_id():
    assert (
        signature() is signature("raise", "abort") is signature(Frame(module="libnvinfer.so.8", address=0x1234)) is None
    )


def test_real_bugs_differ_also_when_stripped(faults, tmp_path):
    stripped = compile_native(FIXTURES / "faults.c", tmp_path / "bare", "-O1", "-s", "-w", "-pthread")
    modes = {"write_null": 139, "read_unmapped": 139, "abort_in_parser": 134, "abort_in_builder": 134, "overflow": 139}
    for program in (faults, stripped):
        first, second = (
            [caught(program, mode, status=status)["signature"]["id"] for mode, status in modes.items()]
            for _ in range(2)
        )
        assert first == second
        assert len(set(first) - {None}) == len(modes)


def test_explain_and_related():
    cut = "".join((PASTES / "004a-derived-aslr-core.txt").read_text().splitlines(keepends=True)[:5])
    crashtriage("analyze", PASTES / "004-gdb-trtexec-enqueue-stripped.txt", PASTES / "014a-derived-glog.txt")
    assert "score 0.9" in crashtriage("analyze", "-", input=cut).stdout
    crashtriage("analyze", PASTES / "014-gdb-jit-malloc-collapsed-spaces.txt")
    explained = crashtriage("show", "--explain").stdout
    assert "#0   skipped  malloc  (the C or C++ runtime)" in explained
    assert "#3   signs    torch::jit::Node::addOutput" in explained
