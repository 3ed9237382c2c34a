"""The crashed process's environment, from the libraries that it really had loaded."""

import hashlib
import os
import platform
import re
from contextlib import suppress
from pathlib import Path

from crashtriage.model.crash import Environment, ModelFile
from crashtriage.process.capture.mismatches import version_in_name
from crashtriage.process.elf.address_space import LoadedModule
from crashtriage.process.elf.process_state import ProcessState
from crashtriage.rules.runtime import PRODUCTS, Product

_CONTAINERS = {
    "NVIDIA_PYTORCH_VERSION": "NGC PyTorch",
    "NVIDIA_TENSORRT_VERSION": "NGC TensorRT",
    "NVIDIA_TRITON_SERVER_VERSION": "NGC Triton",
}
_MODEL_SUFFIXES = (".onnx", ".ts", ".pt", ".pt2", ".pth", ".ep", ".engine", ".plan", ".trt", ".jit", ".torchscript")
_LARGEST_HASHED = 2 << 30


def describe_environment(state: ProcessState, variables: dict[str, str]) -> Environment:
    environment = Environment(architecture=state.architecture.name, variables=variables)
    for product in PRODUCTS:
        for module in state.space.modules if product.library else ():
            if re.match(f"{product.library}[.-]", module.name) and (version := _version(module, product)):
                environment.versions.setdefault(product.name, version)
    core_library = next((module for module in state.space.modules if module.name == "libc10.so"), None)
    if core_library and core_library.image and (names := core_library.image.elf.content(".dynstr")):
        environment.cxx11_abi = b"__cxx1112basic_string" in names
    environment.container = next(
        (f"{name} {variables[key]}" for key, name in _CONTAINERS.items() if key in variables), None
    )
    return environment


def _version(module: LoadedModule, product: Product) -> str | None:
    """A wheel's record counts only when the library beside it is the one that was loaded."""
    wheel = product.wheel
    if wheel and module.image and module.image.path:
        path = Path(module.image.path)
        for folder in path.parents[:4]:
            with suppress(OSError):
                records = {name for name in os.listdir(folder) if name.endswith(".dist-info") and re.match(wheel, name)}
                if len(versions := {name.removesuffix(".dist-info").partition("-")[2] for name in records}) == 1:
                    return versions.pop()
        if product.version_file:
            with suppress(OSError, IndexError):
                return (path.parents[1] / product.version_file).read_text(errors="replace").strip()[:40]
    return version_in_name(module)


def model_files(arguments: list[str], directory: str, not_after: float) -> list[ModelFile]:
    """The models that a command names, unless they have changed since the crash."""
    files = []
    for path in dict.fromkeys(argument.rpartition("=")[2] for argument in arguments[1:]):
        location = Path(directory, path)
        with suppress(OSError, ValueError):
            if path.endswith(_MODEL_SUFFIXES) and location.is_file() and location.stat().st_mtime <= not_after:
                size = location.stat().st_size
                files.append(ModelFile(path, size, _sha256(location) if size <= _LARGEST_HASHED else None))
    return files


def _sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def add_this_machine(environment: Environment) -> None:
    """Only for a process that ran here."""
    environment.private_names.append(platform.node())
    with suppress(OSError):
        environment.os = platform.freedesktop_os_release().get("PRETTY_NAME")
    with suppress(OSError):
        models = [
            re.findall(r"Model:\s*(.+)", path.read_text())
            for path in Path("/proc/driver/nvidia/gpus").glob("*/information")
        ]
        environment.gpu = ", ".join(sorted({name for names in models for name in names})) or None
    with suppress(OSError):
        if release := re.search(r"R(\d+).*?REVISION: ([\d.]+)", Path("/etc/nv_tegra_release").read_text()):
            environment.container = f"JetPack, L4T {release[1]}.{release[2]}"
    if not environment.container and any(map(os.path.exists, ("/.dockerenv", "/run/.containerenv"))):
        environment.container = "yes, of an unknown image"
