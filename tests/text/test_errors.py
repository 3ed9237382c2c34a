"""Which error is the cause, whose it is, and which errors share an id. These texts are made up."""

import pytest

from crashtriage.signature.similarity import similarity
from crashtriage.signature.verdict import triage
from tests.support import read

WEIGHTS = "conv_3: kernel weights has count 18 but 27 was expected"
CODED = "[layers.cpp::validate::12] Error Code 4: Internal Error (Conv_3: at least 4 dimensions are required.)"
NO_IMPLEMENTATION = (
    "[E] Error[10]: [optimizer.cpp::computeCosts::37] Error Code 10: Internal Error "
    "(Could not find any implementation for node {})\n"
)
NODE_STATUS = (
    "Non-zero status code returned while running Add node. Name:'{}' Status Message: /src/math/ops.h:5 void "
    "onnxruntime::Broadcast::Append(long, long) axis == 1 was false. Attempting to broadcast an axis\n"
)


def traceback(error, file="job.py"):
    return f'Traceback (most recent call last):\n  File "{file}", line 3, in build\n    go()\n{error}\n'


def only(text):
    (crash,) = read(text)
    return crash


def id_of(text):
    return triage(only(text)).signature.id


@pytest.mark.parametrize(
    "prefix",
    [
        "[01/02/2024-10:00:00] [E] [TRT] ",
        "[01/02/2024-10:00:00] [TRT] [E] 4: ",
        "[E] Error[4]: ",
        "[TensorRT] ERROR: ",
        "[TRT]    4: ",
        "ERROR: [TRT]: 4: ",
        "[2024-01-02 10:00:00   ERROR] ",
        "ERROR: [Torch-TensorRT TorchScript Conversion Context] - 4: ",
        "E0102 10:00:00.000001 7 logging.cc:43] 4: ",
        "[TensorRT-LLM][ERROR] 4: ",
    ],
)
def test_a_prefix_does_not_change_an_error(prefix):
    crash = only(prefix + CODED)
    assert (crash.node.name, crash.node.kind, triage(crash).signature.id) == ("Conv_3", "Conv", id_of(CODED))


@pytest.mark.parametrize(
    "consequence",
    [
        traceback("AttributeError: 'NoneType' object has no attribute 'serialize'"),
        traceback("TypeError: pybind11::init(): factory function returned nullptr"),
        "[E] Error[2]: [builder.cpp::build::7] Error Code 2: Internal Error (Assertion engine != nullptr failed. )\n",
        "[I] Finish parsing network model\n[E] Engine set up failed\n&&&& FAILED TensorRT.trtexec # trtexec\n",
        "app: app.cpp:9: void build(): Assertion `engine != nullptr' failed.\nAborted (core dumped)\n",
        "terminate called after throwing an instance of 'std::runtime_error'\n  what():  Failed to create object\n",
    ],
)
def test_the_first_error_is_the_cause(consequence):
    first = f"[TRT] [E] {WEIGHTS}\n"
    assert only(first + consequence).exception.message == WEIGHTS
    assert id_of(first + consequence) == id_of(first) is not None
    assert id_of(consequence) is None


def test_a_later_error_is_kept_below_the_first():
    assert only(f"[TRT] [E] {WEIGHTS}\n[TRT] [E] {CODED}\n").exception.message.splitlines() == [
        WEIGHTS,
        CODED.partition("] ")[2],
    ]


def test_an_error_that_the_build_outlived_is_only_an_earlier_one():
    crash = only(f"[TRT] [E] {WEIGHTS}\n[TRT] [V] Timing Runner: Conv_1 (CaskConvolution)\n[TRT] [E] {CODED}\n")
    assert "4 dimensions" in crash.exception.message.splitlines()[0]
    assert WEIGHTS in crash.earlier_errors[0]


@pytest.mark.parametrize(
    "text",
    [
        traceback("torch._dynamo.exc.BackendCompilerFailed: backend='inductor' raised:\nValueError: no"),
        traceback("torch._inductor.exc.InductorError: LoweringException: ValueError: no"),
        traceback("ValueError: Caught ValueError in DataLoader worker process 0.", "main.py")
        + f"Original {traceback('ValueError: no')}",
        traceback("ValueError: no")
        + traceback("torch.distributed.elastic.multiprocessing.errors.ChildFailedError:", "run.py"),
        traceback("ValueError: no")
        + "\nThe above exception was the direct cause of the following exception:\n\n"
        + traceback("RuntimeError: the export failed", "export.py"),
    ],
)
def test_a_wrapper_does_not_change_the_id(text):
    assert id_of(text) == id_of(traceback("ValueError: no"))


def test_the_ranks_that_a_launcher_killed_are_bystanders():
    summary = "==========\n  exitcode  : {} (pid: 11)\nRoot Cause (first observed failure):\n  exitcode  : {} (pid: 12)"
    assert only(traceback("ValueError: no") + summary.format(-9, 1)).exception.message == "no"
    assert only(summary.format(1, -9)).kind == "killed"


def test_one_general_message_with_different_causes():
    def skipped(reason):
        return f"[W] [TRT] Skipping tactic 3 due to {reason}\n"

    memory, other = skipped("insufficient memory on requested size of 12"), skipped("exception no tactics for int8")
    assert id_of(memory + NO_IMPLEMENTATION.format("Conv_1")) == id_of(memory + NO_IMPLEMENTATION.format("Conv_7"))
    assert id_of(memory + NO_IMPLEMENTATION.format("Conv_1")) != id_of(other + NO_IMPLEMENTATION.format("Conv_1"))
    assert id_of(NO_IMPLEMENTATION.format("Conv_1")) != id_of(NO_IMPLEMENTATION.format("Conv_7"))
    illegal = "error: failed to legalize operation '{}' that was explicitly marked illegal"
    assert id_of(illegal.format("tt.load")) != id_of(illegal.format("tt.dot"))
    assert id_of(NODE_STATUS.format("Add_1")) != id_of(NODE_STATUS.format("Add_2"))


def test_an_error_with_no_place_needs_telling_words():
    thrown = "terminate called after throwing an instance of 'std::out_of_range'\n  what():  {}\n"
    assert (id_of(thrown.format("map::at")), bool(id_of(thrown.format("no such binding")))) == (None, True)
    missing = "It says `ImportError: /lib/ops.so: undefined symbol: {}` at once."
    assert id_of(missing.format("_ZN3c103addEv")) != id_of(missing.format("_ZN3c103subEv"))


@pytest.mark.parametrize(
    "text",
    [
        "opt: Casting.h:566: auto llvm::cast(const From &) [To = A]: Assertion `isa<To>(Val)' failed.",
        "Unhandled exception at 0x00007FFA00001000 in a.exe: Microsoft C++ exception: c10::Error at memory location",
        "Exception raised from ncclCommWatchdog at ProcessGroupNCCL.cpp:14 (most recent call first):\n"
        "frame #0: <unknown function> + 0xe32e33 (0x7f0000001e33 in /libtorch_cuda.so)\n"
        "frame #1: clone + 0x43 (0x7f0000002353 in /libc.so.6)\n",
    ],
)
def test_what_unrelated_bugs_share_has_no_id(text):
    assert id_of(text) is None


def test_an_error_repeated_with_its_site_keeps_the_site():
    assert id_of(f"[TRT] [E] 4: Conv_3: at least 4 dimensions are required.\n[TRT] [E] {CODED}") == id_of(CODED)


def test_the_host_is_no_part_of_an_error():
    failure = "[E:onnxruntime:, cuda_call.cc:9 Call] CUDNN failure 3: BAD_PARAM ; GPU=0 ; hostname={} ; expr=f();"
    assert id_of(failure.format("one")) == id_of(failure.format("other"))


def test_errors_of_one_type_are_not_related_by_it():
    first, second = (triage(only(f"[TRT] [E] {error}")).features for error in (WEIGHTS, "the tensor is not an input"))
    assert similarity(first, second)[0] == 0


def test_the_rank_that_srun_names():
    assert only("3: RuntimeError: no room\n").process.rank == 3


def test_onnx_runtime_in_python_and_in_its_log():
    status = NODE_STATUS.format("Add_1")
    raised = traceback(f"onnxruntime.capi.state.Fail: [ONNXRuntimeError] : 1 : FAIL : {status}")
    assert id_of(raised) == id_of(f"[E:onnxruntime:, executor.cc:5 ExecuteKernel] {status}")
    assert only(raised).exception.message == "axis == 1 was false. Attempting to broadcast an axis (ops.h:5)"


def test_a_barrier_that_timed_out_has_no_id():
    timeout = "[Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=4, OpType=ALLREDUCE, NumelIn={}, "
    assert (id_of(timeout.format(1)), bool(id_of(timeout.format(70000)))) == (None, True)


def test_the_node_that_dynamo_was_executing():
    crash = only(
        traceback("ValueError: no\n")
        + "While executing %erf : [num_users=1] = call_function[target=torch.ops.aten.erf.default](args = (%x,))\n"
        + 'Original traceback:\n  File "model.py", line 24, in forward\n    return torch.erf(x)\n'
    )
    node = crash.node
    assert (node.kind, node.name, node.source, node.source_text) == (
        "aten.erf.default",
        "erf",
        "model.py:24",
        "return torch.erf(x)",
    )


@pytest.mark.parametrize(
    ("text", "component", "words", "operator"),
    [
        (
            "In node 5 with name: fold and operator: Col2Im (checkFallback): INVALID_NODE: Plugin not found",
            "onnx-parser",
            "Plugin not found",
            "Col2Im",
        ),
        (
            "[ONNXRuntimeError] : 9 : NOT_IMPLEMENTED : Could not find an implementation for Erf(13) node",
            "onnxruntime",
            "Could not find",
            "Erf",
        ),
        (
            "ai.onnxruntime.OrtException: Error code - ORT_FAIL - message: Unsupported model IR version: 9",
            "onnxruntime",
            "IR version",
            None,
        ),
        (
            "ERROR: [Torch-TensorRT] - Unsupported operator: aten::erfc(Tensor self) -> Tensor",
            "torch-tensorrt",
            "Unsupported operator",
            "aten::erfc",
        ),
        (
            traceback("torch._inductor.exc.LoweringException: AssertionError: \n  target: aten.fold.default"),
            "torch-inductor",
            "aten.fold",
            "aten.fold.default",
        ),
        (
            "triton.compiler.errors.CompilationError: at 2:4:\ntl.arange(0, 3)\n    ^\nnot a power of 2\n",
            "triton",
            "not a power of 2",
            None,
        ),
        (
            "E0102 10:00:00.1 1 lifecycle.cc:6] failed to load 'net' version 1: Invalid argument: unexpected input 'x'",
            "triton-server",
            "unexpected input",
            None,
        ),
        (
            traceback("torch.distributed.DistBackendError: NCCL error in: a.cpp:1, unhandled system error\n")
            + "Last error:\nError while creating shared memory segment\n",
            "nccl",
            "shared memory",
            None,
        ),
        ("F0102 10:00:00.000001 7 hlo_module.cc:9] Unhandled opcode", "xla", "Unhandled opcode", None),
        ("tvm.error.InternalError: Check failed: (a == b) is false: no layout", "tvm", "no layout", None),
        ("error: failed to legalize operation 'tt.load' that was marked illegal", "triton", "legalize", "tt.load"),
        ("FAILED test_a.py::test_b - RuntimeError: PassManager::run failed", "triton", "PassManager", None),
        ("(Worker rank=0 pid=7) ERROR 05-10 16:00:15 [executor.py:47] RuntimeError: no room", "other", "no room", None),
        ("Failed: Cuda error /src/reduce.cuh:455 'invalid argument'", "cuda", "invalid argument", None),
        ("E xla/status_macros.cc:57] INTERNAL: RET_CHECK failure (a.cc:6) dnn != nullptr", "xla", "dnn", None),
        ("Assertion failed: !mProfiles.empty()\nengine.cpp:1885\nAborting...", "other", "mProfiles", None),
        ("/usr/bin/ld: cannot find -lcuda: No such file or directory", "other", "-lcuda", None),
        ("[TRT]  Add_1: ranks must match\n[TRT]  device GPU, failed to build CUDA engine", "tensorrt", "ranks", "Add"),
        (f"while running Loop node. Name:'l' Status Message: {NODE_STATUS.format('a')}", "onnxruntime", "axis", "Add"),
        ("./app: error while loading shared libraries: libz.so.1: cannot open", "other", "libz.so.1", None),
    ],
)
def test_each_runtimes_error(text, component, words, operator):
    crash = only(text)
    assert (triage(crash).component, crash.node and crash.node.kind) == (component, operator)
    assert words in crash.exception.message


@pytest.mark.parametrize(
    "text",
    [
        "[E:onnxruntime:Default, env.cc:234 ThreadMain] pthread_setaffinity_np failed for thread: 7\n",
        "[TRT] [I] Total Activation Memory: 9\n[TRT] [I] TensorRT-managed allocation in building engine: CPU +0\n",
        "[E] the mirror is down, trying the next\n[I] done\n",
        "ERROR: pip's dependency resolver does not take all packages into account\n",
        "WARN mirror answered with Error Code 4: Forbidden (token expired)\n",
        "[TRT] [E] Could not register plugin creator -  ::Region_TRT version 1\n",
        "[TRT] [W] Skipping tactic 0 due to exception Error Code 1: Cuda Runtime (out of memory)\n",
        "ERROR: Deserialize engine failed because file path: /m.engine open error\nINFO: Trying to create engine\n",
        "E0102 10:00:00.000001 7 cuda_dnn.cc:9] Unable to register cuDNN factory\n",
        "model.py:12:5: error: Incompatible types in assignment  [assignment]\n",
        "Exception ignored in: <function Pool.__del__>\n" + traceback("OSError: handle is closed"),
        "WARNING: the download broke, retrying\n" + traceback("OSError: timed out") + "INFO: done\n",
        traceback("ValueError: expected") + "=========== 3 passed, 1 warning in 0.52s ===========\n",
        "".join(f"W0102 10:00:00.1 7 frame.py:9] {line}\n" for line in traceback("ValueError: no").splitlines())
        + "step 1 loss 0.9\nstep 2 loss 0.8\n",
        "Thread 3:\n0   libsystem_kernel.dylib  0x1a2b3c4d __psynch_cvwait + 8\n1   Python  0x1a2b3c5e wait + 9\n",
    ],
)
def test_no_false_alarm(text):
    assert read(text) == []
