"""The evidence about one crash, as plain data.

Standard library only, and valid Python 3.8: gdb's own Python imports this too.
Whatever is unknown is None or empty, never a guess.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from crashtriage.common.markup import counted
from crashtriage.model.enums import (
    Basis,
    Component,
    Division,
    FaultCategory,
    GpuError,
    Kind,
    NodeRuntime,
    Origin,
    Owner,
    Phase,
)
from crashtriage.model.hang import Hang
from crashtriage.model.job import Job

SIGNAL_FRAME = "<signal handler called>"
FAILING_MARK = "  <--- HERE"  # ends the failing line of `Segment.ir`


@dataclass
class Frame:
    """A native frame. Stacks list them innermost first."""

    function: str | None = None  # demangled, as its source printed it; None for `??`
    module: str | None = None  # the file name alone: libtorch_cpu.so
    address: int | None = None  # the program counter; in outer frames, the return address
    offset: int | None = None  # of `address` from where the module is loaded
    file: str | None = None
    line: int | None = None
    inlined: bool = False  # into the next frame
    approximate: bool = False  # `function` is only the nearest exported symbol
    handler: bool = False  # belongs to the signal handler that printed this stack
    scanned: bool = False  # found by searching the stack past code that could not be unwound
    cycle_length: int = 0  # this frame ends a cycle of that many frames,
    cycle_repeats: int = 0  # which followed that many more times and was folded away


def page_offset(frame: Frame) -> int | None:
    """The low bits of an address, which survive ASLR and are in every trace format."""
    place = frame.offset if frame.address is None else frame.address
    return None if place is None else place & 0xFFF


@dataclass
class PythonFrame:
    """Stacks list these innermost first too."""

    file: str
    line: int | None
    function: str
    native_index: int | None = None  # the native frame of the same thread that evaluates it


@dataclass
class Thread:
    id: int | None = None
    name: str | None = None
    frames: list[Frame] = field(default_factory=list)
    python_frames: list[PythonFrame] = field(default_factory=list)
    pid: int | None = None  # set for a thread of another process, in a hung tree


@dataclass
class Process:
    pid: int | None = None
    name: str | None = None
    arguments: list[str] = field(default_factory=list)
    executable: str | None = None
    directory: str | None = None
    rank: int | None = None


@dataclass
class Fault:
    address: int | None = None
    code: str | None = None  # SEGV_MAPERR, SI_TKILL, ...
    category: FaultCategory | None = None
    module: str | None = None  # where it struck, for a report with no frames, such as the kernel's
    division: Division | None = None
    file: str | None = None  # the mapped file behind a SIGBUS
    file_offset: int | None = None  # of `address` in it
    file_size: int | None = None  # when the crash was examined; None if the file was gone


@dataclass
class Module:
    path: str
    base: int | None = None
    build_id: str | None = None
    problem: str | None = None  # why it lent no symbols: missing, replaced or unverified
    own: bool = False  # it is on the crashed stack, and the user built it


@dataclass
class Thrown:
    """A C++ or Python exception."""

    type: str | None = None
    message: str | None = None


@dataclass
class Assertion:
    """A failed assertion, or an internal error that names its site."""

    text: str
    expression: str | None = None
    file: str | None = None
    line: int | None = None
    function: str | None = None


@dataclass
class TensorInfo:
    """Never the contents."""

    name: str | None = None  # the IR value that it is bound to: %features.1
    dtype: str | None = None
    shape: list[int] | None = None
    device: str | None = None
    problem: str | None = None  # what memory shows to be wrong with it: "has no storage"


@dataclass
class Node:
    """A node of the model's graph, a layer made from one, or a kernel generated from several."""

    kind: str  # the operator or operators: aten::add
    ir: str | None = None  # one line of IR, without the source comment
    source: str | None = None  # model.py:12:15
    source_text: str | None = None  # that line of the user's code
    call_chain: list[str] = field(default_factory=list)  # inlined callers, innermost first: "forward at model.py:15:15"
    tensors: list[TensorInfo] = field(default_factory=list)
    neighbours: list[str] = field(default_factory=list)  # IR lines of its inputs' producers and its outputs' users
    runtime: NodeRuntime | None = None
    name: str | None = None  # the graph's own name for the node, the layer or the generated kernel
    module: str | None = None  # the path of the nn.Module that made it: blocks.5
    suspected: bool = False  # it was only found near the crash, and no experiment has confirmed it
    other_sources: list[str] = field(default_factory=list)  # further lines of the model that went into a kernel


@dataclass
class Segment:
    """The part of a graph that Torch-TensorRT works on: a `SegmentedBlock`, or a partition of the Dynamo frontend."""

    id: int | None = None
    target: str | None = None  # Torch or TensorRT
    node_count: int | None = None
    input_count: int | None = None
    output_count: int | None = None
    inputs: list[str] = field(default_factory=list)  # "%x.1 : Tensor"
    outputs: list[str] = field(default_factory=list)
    shapes: dict[str, list[list[int]]] = field(default_factory=dict)  # by min, opt and max
    ir: str | None = None  # the failing node is marked, and long graphs are cut around it
    name: str | None = None  # a partition has this in place of an id: _run_on_acc_0
    operators: list[str] = field(default_factory=list)  # each once, in the order of first use

    def counts(self) -> str:
        known = ((self.node_count, "node"), (self.input_count, "input"), (self.output_count, "output"))
        return ", ".join(counted(count, noun) for count, noun in known if count is not None)


@dataclass
class GpuFault:
    """If the kernel is known, the crash's frames are the GPU's, and the CPU's are among its other threads."""

    error: GpuError | None = None
    kernel: str | None = None  # None for an error that was reported after the kernel had ended
    source: str | None = None  # the kernel's file:line
    launched_at: str | None = None  # the file:line of the user's Python that launched it


@dataclass
class Experiment:
    """The command, run again with one change. The texts are markdown, with the user's text in code spans."""

    change: str
    outcome: str
    shows: str
    rules_out: str = ""  # a cause that it is not: "a stale compile cache"


@dataclass
class Cause:
    summary: str = ""  # one plain sentence
    owner: Owner | None = None
    basis: Basis = Basis.OBSERVED


@dataclass
class Finding:
    """What experiments showed. No rule can work it out again from the evidence, so the record keeps it."""

    cause: Cause
    steps: list[str] = field(default_factory=list)  # markdown, like those of a `Diagnosis`
    way_out: str | None = None  # the step that goes before them: it was run, and passed


@dataclass
class Layer:
    name: str  # as the model names it: /6/Add
    op: str | None = None  # its operator type: Add


@dataclass
class Activity:
    """What the compiler was doing when its log ended."""

    phase: Phase | None = None
    line: str | None = None  # the last line that shows work
    component: Component | None = None  # whose work that is
    step: str | None = None  # the pass or step, free of the model's own names: PointWiseFusion
    layer_groups: list[list[Layer]] = field(default_factory=list)  # what it works on; a fusion has two sides


@dataclass
class ModelFile:
    path: str
    size: int | None = None
    sha256: str | None = None


@dataclass
class Environment:
    """The crashed process's own, never that of the machine which analyses it."""

    # Keys: python, torch, torch-tensorrt, tensorrt, tensorrt-rtx, onnxruntime, cuda, cudnn, cublas, driver, ...
    versions: dict[str, str] = field(default_factory=dict)
    gpu: str | None = None
    os: str | None = None
    architecture: str | None = None
    cxx11_abi: bool | None = None
    container: str | None = None  # or JetPack
    variables: dict[str, str] = field(default_factory=dict)
    injected: dict[str, str] = field(default_factory=dict)  # variables that crashtriage added or changed
    private_names: list[str] = field(default_factory=list)  # of the user, home folder and host: reports hide them
    model_files: list[ModelFile] = field(default_factory=list)
    mismatches: list[str] = field(default_factory=list)  # "linked against X but loaded Y", two copies of a library


@dataclass
class Crash:
    kind: Kind
    origin: Origin = Origin.TEXT
    id: str = ""  # hex; the same core or text always gets the same one
    source: str | None = None  # the file that it came from
    time: str | None = None  # UTC, 2027-01-02T16:28:21.000Z; the store fills in now
    signal: str | None = None
    command: list[str] = field(default_factory=list)  # what the user ran; `process` may be a descendant
    process: Process = field(default_factory=Process)
    fault: Fault = field(default_factory=Fault)
    thread_id: int | None = None
    thread_name: str | None = None
    frames: list[Frame] = field(default_factory=list)
    missing_frames: int = 0  # above `frames`, in a paste that starts in the middle of a trace
    python_frames: list[PythonFrame] = field(default_factory=list)
    other_threads: list[Thread] = field(default_factory=list)
    registers: dict[str, int] = field(default_factory=dict)
    modules: list[Module] = field(default_factory=list)
    abort_message: str | None = None  # glibc's: "free(): invalid pointer"
    assertion: Assertion | None = None
    exception: Thrown | None = None
    node: Node | None = None  # being run, or being converted
    segment: Segment | None = None
    gpu: GpuFault | None = None
    hang: Hang | None = None  # only for a process that was sampled while it ran
    job: Job | None = None
    test: str | None = None  # pytest's id, or the notebook's cell
    experiments: list[Experiment] = field(default_factory=list)
    finding: Finding | None = None
    activity: Activity = field(default_factory=Activity)
    earlier_errors: list[str] = field(default_factory=list)  # from the log, first to last
    settings: dict[str, str] = field(default_factory=dict)  # of the compile: min_block_size, precision, input shapes
    log_tail: list[str] = field(default_factory=list)  # the last meaningful lines
    out_of_memory: str | None = None  # the evidence for it, when `kind` is killed
    environment: Environment = field(default_factory=Environment)
    notes: list[str] = field(default_factory=list)  # what is missing from this evidence, why, and the cure


def rank_in(variables: dict[str, str]) -> int | None:
    """The rank that torchrun, MPI or Slurm gave a process."""
    names = ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID", "LOCAL_RANK")
    return next((int(variables[name]) for name in names if variables.get(name, "").isdecimal()), None)
