"""The last lines of a standalone script: what each runtime does with `path`, `args` and `kwargs`."""

from crashtriage.model.crash import Crash

_LOAD_EXPORTED = "program = torch.export.load(path)\n"
_LOAD_SCRIPTED = "model = torch.jit.load(path)\n"
_RUN_EXPORTED = "program.module()(*args, **kwargs)\n"
_RUN_SCRIPTED = "for _ in range(3):  # TorchScript optimises a graph after it has run\n    model(*args, **kwargs)\n"
_RUN_AHEAD_OF_TIME = (
    "package = torch._inductor.aoti_compile_and_package(program)\n"
    "torch._inductor.aoti_load_package(package)(*args, **kwargs)\n"
)
# By a folder or a file that is on the crashed Python stack.
_EXPORTED = {
    "/torch_tensorrt/": (
        "import torch_tensorrt\n\n"
        "torch_tensorrt.dynamo.compile(program, args, kwarg_inputs=kwargs, min_block_size=1)(*args, **kwargs)\n"
    ),
    "/torch/export/pt2_archive/": _RUN_AHEAD_OF_TIME,
    "/torch/_inductor/__init__.py": _RUN_AHEAD_OF_TIME,
    "/torch/_dynamo/": "torch.compile(program.module())(*args, **kwargs)\n",
}
_SCRIPTED = {
    "/torch_tensorrt/": (
        "import torch_tensorrt\n\ntorch_tensorrt.ts.compile(model, list(args), min_block_size=1)(*args)\n"
    ),
    "/torch/jit/_freeze.py": "torch.jit.optimize_for_inference(model.eval())(*args, **kwargs)\n",
}


def endings(crash: Crash, is_exported: bool) -> list[str]:
    if is_exported:
        load, compilers, plain_run = _LOAD_EXPORTED, _EXPORTED, _RUN_EXPORTED
    else:
        load, compilers, plain_run = _LOAD_SCRIPTED, _SCRIPTED, _RUN_SCRIPTED
    files = [frame.file for frame in crash.python_frames]
    found = (ending for place, ending in compilers.items() if any(place in file for file in files))
    return [load + next(found, plain_run)]
