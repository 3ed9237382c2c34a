"""What a kernel's name tells: which kernel it is, whose it is, and which operators it was made from."""

from crashtriage.common.demangle import demangle
from crashtriage.model.crash import Node
from crashtriage.model.enums import Component, NodeRuntime
from crashtriage.runtimes.inductor.kernel_names import node_of_kernel
from crashtriage.signature.names import LONGEST_NAME, normalise
from crashtriage.text.patterns import lazy

ATEN = "at::native::"
# Names that many kernels share. A template argument tells them apart.
_GENERIC = lazy(
    r"at::(?:native|cuda)::(?:\w*elementwise_\w*kernel\w*|reduce_kernel|multi_tensor_apply_kernel"
    r"|kernelPointwiseApply\d|tensor_kernel_scan_\w+)|cutlass::(?:Kernel\d?|device_kernel)"
    r"|(?:thrust|cub|Kokkos)::.*(?:_kernel_agent|static_kernel|parallel_launch\w*)"
)
_QUALIFIED_NAME = lazy(r"(?<![\w#])[A-Za-z_]\w*(?:::\w+)*")
# Template arguments that adapt a functor or describe data, and so say nothing of what the kernel does.
_PLUMBING = lazy(
    r"(?:std|c10|cub|thrust|cuda|Kokkos|at::detail|at::cuda::detail|at::native::memory)::.*|at::Tensor\w*|\w*(?:::\w+)*?:*"
    r"\b(?:gpu_\w*kernel\w*|[AB]?UnaryFunctor|BinaryFunctor|ReduceOp|func_wrapper_t|OpaqueType|\w*Metadata"
    r"|\w*OffsetCalculator|enable_sm\w+|\w*ParallelFor\w*|\w*OpFunctor|BinaryOp\w+Functor|bool|char|short|int|long"
    r"|unsigned|signed|float|double|void|const|true|false|lambda|operator|instance)"
)
# cuda-gdb and compute-sanitizer name the kernel that a device function was compiled into: fetch(long) [clone blur()].
_CLONE = lazy(r" ?\[clone (.*)\] ?")
# The mark of an anonymous namespace that nvcc mangles, and CUB's version tag: _GLOBAL__N__50c743a2_11_Loss_cu_89::.
_BUILD_NAMESPACES = lazy(r"(?:_GLOBAL__N_\w*|<unnamed>|\{anonymous\}|\(anonymous namespace\)|(?:CUB|THRUST)_\d\w*)::")
# __myl_AddCastMean_0x8d1588a23c97, or __myl_bb1_3_AddMul.
_MYELIN = lazy(r"__myl_(?:bb\d+_\d+_)?([A-Za-z0-9]+)")
_MYELIN_OPERATOR = lazy(r"[A-Z][a-z0-9]*")
# What a rebuild changes at the end of a generated name: a hash, a counter, or old Triton's _0d1d2de for its arguments.
_HASH = lazy(r"_0x[0-9a-f]{8,}\w*$|_0d1[\ddec]*$")
_GENERATED_COUNTER = lazy(r"^(triton_\w+?)_\d+$|^(__myl_)bb\d+_\d+_")
# Older Inductor calls all its kernels triton_, and every `torch._assert_async` runs one kernel.
_SHARED_NAMES = ("triton_", "triton", "kernel", f"{ATEN}_assert_async_cuda_kernel")
_COMPONENTS = {
    "__myl_": Component.MYELIN,
    "triton_": Component.TORCH_INDUCTOR,
    "at::": Component.TORCH,
    "nccl": Component.NCCL,
    "onnxruntime::": Component.ONNXRUNTIME,
    "tensorrt_llm::": Component.TENSORRT_LLM,
    "nvinfer1::": Component.TENSORRT,
}


def kernel_name(function: str) -> str | None:
    """A function as any tool prints it, without its arguments. A generic kernel keeps the one that tells it apart."""
    text = _BUILD_NAMESPACES.sub("", demangle(function.strip())[:LONGEST_NAME])
    if clone := _CLONE.search(text):
        text = clone[1]
    text = text.partition(" [with ")[0]
    name = normalise(text).base
    if name.startswith(ATEN):
        # ATen's assertions print no namespace, so none below this one can count.
        name = ATEN + name.rpartition("::")[2]
    functor = _functor(text.partition("<")[2]) if _GENERIC.fullmatch(name) else None
    return f"{name}<{functor}>" if functor else name or None


def _functor(arguments: str) -> str | None:
    for name in _QUALIFIED_NAME.finditer(arguments, 0, 4000):
        if not _PLUMBING.fullmatch(name[0]):
            return name[0].removesuffix("::operator").rpartition("::")[2]
    return None


def is_ambiguous(kernel: str) -> bool:
    """Unrelated kernels have this very name."""
    return bool(_GENERIC.fullmatch(kernel)) or lasting_name(kernel) in _SHARED_NAMES


def lasting_name(kernel: str) -> str:
    """Without the hash or counter of a generated kernel."""
    return _GENERATED_COUNTER.sub(r"\1\2", _HASH.sub("", kernel))


def node_of(kernel: str) -> Node | None:
    if myelin := _MYELIN.match(kernel):
        operators = _MYELIN_OPERATOR.findall(myelin[1]) or [myelin[1]]
        return Node(", ".join(dict.fromkeys(operators)), runtime=NodeRuntime.TENSORRT, name=kernel)
    return node_of_kernel(kernel)


def component_of(kernel: str) -> Component | None:
    return next((component for start, component in _COMPONENTS.items() if kernel.startswith(start)), None)
