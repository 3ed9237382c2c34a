"""One bug in the words of several releases and wrappers, and bugs that only look alike. These texts are made up."""

import re

import pytest

from crashtriage.signature.verdict import triage
from tests.support import read
from tests.text.test_errors import id_of, only

PROFILE = "Network has dynamic or shape inputs, but no optimization profile has been defined."
PLUGIN = 'creator && "Plugin not found, are the plugin name, version, and namespace correct?"'
CHECK = "[TensorRT-LLM][ERROR] Assertion failed: blocks.empty() (/src/cache.cpp:16)\n"
DIRECTML = (
    "Non-zero status code returned while running Resize node. Name:'r' Status Message: D:\\src\\Impl.cpp({})"
    "\\onnxruntime.DLL!00007FFF12A2ABAA: (caller: 00007FFF12A2A8B5) Exception(1) tid({}) 80070057 Wrong parameter."
)


def coded(words, site="a.cpp::check::1", category="Internal Error"):
    return f"[TRT] [E] 4: [{site}] Error Code 4: {category} ({words})"


def uncoded(words, category="API Usage Error"):
    return f"[TRT] [E] IBuilder::buildSerializedNetwork: Error Code 4: {category} ({words})"


def parsed(operator, function, reason):
    return f"While parsing node number 1 [{operator}]:\nERROR: importers.cpp:7 In function {function}:\n[8] {reason}"


BUGS = {
    "a sentence": [
        f"[TensorRT] ERROR: {PROFILE}",
        coded(PROFILE),
        uncoded(PROFILE),
        uncoded(f"{PROFILE} In validate at /_src/network.cpp:30"),
    ],
    "a check": [
        coded("Assertion n > 0 failed. ", "shape.cpp::volume::2"),
        uncoded("Assertion n > 0 failed. In volume at /_src/shape.cpp:9", "Internal Error"),
    ],
    "the same check elsewhere": [coded("Assertion n > 0 failed. ", "slice.cpp::stride::2")],
    "few words": [coded("invalid argument", "copy.cpp::run::1", "Cuda Runtime")],
    "few words elsewhere": [coded("invalid argument", "pool.cpp::run::1", "Cuda Runtime")],
    "another version": [
        coded("Serialization assertion safeVersionRead == safe failed.Version tag does not match. Note: 4"),
        uncoded("Serialization assertion stdVersionRead == kVERSION failed.Version tag does not match."),
    ],
    "an old driver": [
        "[TRT] [W] CUDA initialization failure with error: 35. Please check your CUDA installation",
        "[TensorRT] ERROR: CUDA initialization failure with error 35.\nSegmentation fault (core dumped)",
    ],
    "no GPU": ["[TensorRT] ERROR: CUDA initialization failure with error 100."],
    "a layer's weights": [
        "[TRT] [E] 3: (Unnamed Layer* 2) [Convolution]:kernel weights has count 3 but 2 was expected",
        coded("(Unnamed Layer* 2) [Convolution]: number of kernel weights does not match tensor dimensions"),
        "ERROR: conv_81: kernel weights has count 26 but 18 was expected",
    ],
    "a missing plugin": [
        parsed("Fold", "importFallbackPluginImporter", f"Assertion failed: {PLUGIN}"),
        parsed("Fold", "checkFallbackPluginImporter", PLUGIN),
        "[TRT] [E] 3: getPluginCreator could not find plugin: Fold version: 1",
    ],
    "another missing plugin": [parsed("Warp", "checkFallbackPluginImporter", PLUGIN)],
    "the parser's check": [
        parsed("Pad", "importPad", "Assertion failed: inputs.at(1).is_weights()"),
        "In node 3 (importPad): UNSUPPORTED_NODE: Assertion failed: inputs.at(1).is_weights()",
    ],
    "that check for another operator": [parsed("TopK", "importTopK", "Assertion failed: inputs.at(1).is_weights()")],
    "a check with its stack": [
        CHECK,
        f"{CHECK}1  0x7f6ce803be0b tensorrt_llm::common::throwRuntimeError(int) + 82\n"
        "2  0x7f6ce809746c tensorrt_llm::Cache::take() + 908",
    ],
    "a server's quotes": [
        "| llm | 1 | UNAVAILABLE: Internal: the backend has no such key |",
        "E0102 10:00:00.1 1 life.cc:6] \"failed to load 'llm' version 1: Internal: the backend has no such key\"",
        "failed with error: version 1 is at UNAVAILABLE state: Internal: the backend has no such key;",
    ],
    "a null binding": [
        "[TensorRT] ERROR: Parameter check failed at: engine.cpp::enqueueV2::5, condition: bindings[x] != nullptr",
        coded("Parameter check failed at: context.cpp::enqueue::3, condition: bindings[x] != nullptr"),
    ],
    "advice before the error": [
        coded("Could not find any implementation for node Conv_0."),
        "[TensorRT] ERROR: Try increasing the workspace size with IBuilderConfig::setMaxWorkspaceSize()\n"
        "[TensorRT] ERROR: a.cpp (1) - Internal Error in cost: 0 (Could not find any implementation for node Conv_0.)",
    ],
    "XLA's check": [
        "E xla/status_macros.cc:56] INTERNAL: RET_CHECK failure (xla/emit.cc:11) IsDense(shape)\n"
        "*** Begin stack trace ***\n\txla::Emitter::HandleFft()\n\txla::Emitter::Run()",
        "jaxlib.xla_extension.XlaRuntimeError: INTERNAL: RET_CHECK failure (xla/emit.cc:15) IsDense(shape)",
    ],
    "a node of ONNX Runtime": [
        f"Non-zero status code returned while running Reshape node. Name:'/encoder/layer.{layer}/Reshape' {status}"
        "The input tensor cannot be reshaped. Input shape:{0,1}"
        for layer, status in (
            (1, "Status Message: size == count was false. "),
            (2, "Status Message: narrow(size) == count was false. "),
            (2, ""),
        )
    ],
    "DirectML": [DIRECTML.format(18, "59c"), DIRECTML.format(23, "abc")],
    "an index": [
        f"{site}: block: [0,0,0], thread: [1,0,0] Assertion `srcIndex < srcSelectDimSize` failed."
        for site in (
            "/aten/src/THC/THCTensorIndex.cu:361: void indexSelectLargeIndex(long) [with T = float]",
            "../aten/src/ATen/native/cuda/Indexing.cu:1289: indexSelectLargeIndex",
        )
    ],
}


@pytest.mark.parametrize("bug", BUGS)
def test_one_bug_has_one_id(bug):
    (found,) = set(map(id_of, BUGS[bug]))
    assert found is not None


def test_different_bugs_have_different_ids():
    assert len({id_of(texts[0]) for texts in BUGS.values()}) == len(BUGS)


def test_two_models_that_lack_workspace_stay_apart():
    skipped = "[TRT] [W] Skipping tactic 0 due to insufficient memory on requested size of 12\n"
    first, second = (
        skipped + coded(f"Could not find any implementation for node {{ForeignNode[Add_1...Mul_{number}]}}.")
        for number in (2, 90)
    )
    assert id_of(first) != id_of(second)


def test_a_plugin_with_no_name_has_no_id():
    assert id_of(f"In node 1 (importFallbackPluginImporter): UNSUPPORTED_NODE: Assertion failed: {PLUGIN}") is None


@pytest.mark.parametrize(
    ("caller", "is_late"), [("c10d::WorkNCCL::finishedGPUExecutionInternal", True), ("at::empty", False)]
)
def test_the_watchdogs_frames_without_their_message(caller, is_late):
    crash = only(
        "frame #0: c10::cuda::c10_cuda_check_implementation(int) + 0x18 (0x7fc966f2a718 in /libc10_cuda.so)\n"
        f"frame #1: {caller}() + 0x56 (0x7fc91a84ae36 in /libtorch_cuda.so)\n"
    )
    assert (crash.gpu is not None) == is_late


@pytest.mark.parametrize("ending", ["[I] Engine saved to model.plan", "Process finished with exit code 0"])
def test_a_programs_last_words_end_its_log_but_hide_no_error(ending):
    work = "[TRT] [I] Detected 1 inputs and 1 output network tensors.\n"
    assert (len(read(work)), read(work + ending), len(read(f"{ending}\n{work}"))) == (1, [], 1)
    assert PROFILE in only(f"[TRT] [E] {PROFILE}\n{ending}").exception.message


def test_a_server_that_was_told_to_stop():
    assert (read("Signal (15) received."), only("Signal (11) received.").signal) == ([], "SIGSEGV")


def test_gdbs_python_stack():
    crash = only(
        "Segmentation fault (core dumped)\n(gdb) py-bt\nTraceback (most recent call first):\n"
        '  <built-in method kernel of module object at remote 0x7f>\n  File "inner.py", line 2, in call\n'
        '    kernel(x)\n  File "outer.py", line 9, in main\n'
    )
    assert [frame.file for frame in crash.python_frames] == ["inner.py", "outer.py"]


def test_a_template_blames_the_library_that_holds_it():
    crash = only("#0  0x00007fffefb071f2 in std::vector<int>::push_back(int) () from /lib/libtorch_cpu.so\n")
    assert (triage(crash).blame.function, triage(crash).component) == (None, "torch")


@pytest.mark.parametrize(
    "line", ["ERROR: No matching distribution found for tensorrt==99", "[ERROR] could not download model.onnx"]
)
def test_a_failed_download_is_not_tensorrts_error(line):
    assert read(line) == []


@pytest.mark.parametrize(
    ("line", "signal"),
    [
        ("APPLICATION TERMINATED WITH THE EXIT STRING: Bus error (signal 7)", "SIGBUS"),
        ("[ERROR] [launch.py:321:sigkill_handler] ['python', 'train.py'] exits with return code = -8", "SIGFPE"),
    ],
)
def test_a_launchers_word(line, signal):
    assert only(line).signal == signal


def test_a_stack_of_tensorrt_llm_that_starts_midway():
    crash = only("6  0x7fc8b709c7ad tensorrt_llm::Plugin::enqueue(void*) + 189\n7  0x7fc8b709c8ad main + 9")
    assert (crash.missing_frames, triage(crash).component) == (5, "tensorrt-llm")


def test_the_importer_names_the_operator():
    assert only("importers.cpp:7 In function importGather:\n[8] Assertion failed: axis < 2").node.kind == "Gather"


PASTED = {
    "a sanitizer": "========= Invalid __global__ read of size 4 bytes\n=========     at blur+0xec0 in blur.py:43\n",
    "a dump": "coredump: Detected an exception of type CUDBG_EXCEPTION_WARP_ILLEGAL_ADDRESS (14)\n"
    "coredump:   - SM: 0\ncoredump:   #0\t0x7f49c2e9caf0\tblur\n",
    "a table": "| llm | 1 | UNAVAILABLE: Internal: the backend has no su |\n|     |   | ch key in its file |\n",
    "an error": "ImportError: /lib/ops.so: undefined symbol: _ZN3c103addEv\n",
}
MANGLINGS = {
    "collapsed spaces": lambda text: re.sub(" +", " ", text),
    "blank lines": lambda text: text.replace("\n", "\n\n"),
    "Compose": lambda text: re.sub("(?m)^(?=.)", "server-1  | ", text),
    "ROS": lambda text: re.sub("(?m)^(?=.)", "[detector-1] ", text),
    "bold": lambda text: f"**{text.strip()}**" if text[0] != "|" else text,
    "introduced": lambda text: f"I get the following: {text}",
}


@pytest.mark.parametrize("mangling", MANGLINGS)
@pytest.mark.parametrize("kind", PASTED)
def test_pasting_keeps_the_id(kind, mangling):
    assert id_of(MANGLINGS[mangling](PASTED[kind])) == id_of(PASTED[kind]) is not None


def test_a_program_that_mentions_an_error_is_no_reporter():
    assert read("Skipping the optional backend: ImportError: there is no such module") == []
