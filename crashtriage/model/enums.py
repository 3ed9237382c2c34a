"""The fixed vocabularies. Their values are what records, rule files and `--json` hold, so they never change."""

from __future__ import annotations

from enum import Enum


class Word(str, Enum):
    """Prints as its value. Python has `StrEnum` only from 3.11."""

    def __str__(self) -> str:
        return str(self.value)


class OpenWord(Word):
    """A vocabulary that a runtime may add to, simply by using a new word in its rule files."""

    @classmethod
    def _missing_(cls, value: object) -> OpenWord | None:
        if not isinstance(value, str):
            return None
        word = str.__new__(cls, value)
        word._name_ = word._value_ = value
        return word


class Kind(Word):
    CRASH = "crash"
    HANG = "hang"
    KILLED = "killed"
    EXCEPTION = "exception"
    INCOMPLETE = "incomplete"
    RUNNING = "running"  # `attach` found it making progress


class Origin(Word):
    RUN = "run"
    LIVE = "live"
    ATTACH = "attach"
    CORE = "core"
    TEXT = "text"


class FaultCategory(Word):
    NULL = "null"
    UNMAPPED = "unmapped"
    PROTECTED = "protected"
    STACK_OVERFLOW = "stack overflow"
    WILD_JUMP = "wild jump"


class GpuError(Word):
    """The same words, whether the driver, a debugger or a library named the error."""

    ILLEGAL_ACCESS = "illegal memory access"
    MISALIGNED = "misaligned address"
    ASSERT = "device-side assert"
    ILLEGAL_INSTRUCTION = "illegal instruction"
    INVALID_PC = "invalid program counter"
    STACK_OVERFLOW = "stack overflow"
    TRAP = "trap"
    TIMEOUT = "launch timeout"
    LAUNCH_FAILURE = "unspecified launch failure"
    HARDWARE = "hardware failure"


class Division(Word):
    """Why an integer division trapped."""

    BY_ZERO = "by zero"
    OVERFLOW = "overflow"  # the smallest integer by -1


class Owner(Word):
    """Who must act first."""

    USER = "user"  # the model, its inputs, or the user's own code
    ENVIRONMENT = "environment"  # the installation, versions, the driver or memory
    UPSTREAM = "upstream"


class Basis(Word):
    """How a cause is known, the strongest first."""

    EXPERIMENT = "experiment"
    OBSERVED = "observed"
    KNOWN = "known"
    SUSPECTED = "suspected"


class NodeRuntime(OpenWord):
    TORCHSCRIPT = "torchscript"
    FX = "fx"
    INDUCTOR = "inductor"
    ONNX = "onnx"
    TENSORRT = "tensorrt"


class Component(OpenWord):
    TORCH_JIT = "torch-jit"
    TORCH = "torch"
    TORCH_INDUCTOR = "torch-inductor"
    TORCH_TENSORRT = "torch-tensorrt"
    TENSORRT = "tensorrt"
    TENSORRT_FUSION = "tensorrt-fusion"
    TENSORRT_LLM = "tensorrt-llm"
    MYELIN = "myelin"
    ONNX_PARSER = "onnx-parser"
    ONNXRUNTIME = "onnxruntime"
    TRITON = "triton"
    TRITON_SERVER = "triton-server"
    CUDA = "cuda"
    NCCL = "nccl"
    XLA = "xla"
    TVM = "tvm"
    PYTHON = "python"
    OTHER = "other"


class Phase(OpenWord):
    START_UP = "start-up"
    EXPORT = "export"
    LOWERING = "lowering"
    PARTITIONING = "partitioning"
    SHAPE_ANALYSIS = "shape analysis"
    CONVERSION = "conversion"
    ENGINE_BUILD = "engine build"
    PARSING = "parsing"
    GRAPH_PASSES = "graph passes"
    CALIBRATION = "calibration"
    TACTIC_TIMING = "tactic timing"
    MYELIN = "myelin"
    ENGINE_GENERATION = "engine generation"
    SERIALISATION = "serialisation"
    FINISHED = "finished"
    RUNTIME = "runtime"
