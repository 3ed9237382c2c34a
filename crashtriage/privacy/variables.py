"""Which environment variables a record keeps, and which of their values must appear nowhere in it."""

import re
from collections.abc import Iterator, Mapping

from crashtriage.privacy.labels import is_secret, secrecy_of

_ALLOWED = re.compile(
    r"(CUDA|CUDNN|CUBLAS|NCCL|TORCH|TORCHTRT|TORCHDYNAMO|TORCHINDUCTOR|PYTORCH|TRT|TENSORRT|OMP|MKL|KMP|MALLOC)_[A-Z0-9_]+"
    r"|(AOTI|INDUCTOR|TRITON|ORT|XLA|TVM)_[A-Z0-9_]+"
    r"|NVIDIA_(\w+_VERSION|VISIBLE_DEVICES|TF32_OVERRIDE)|LD_(LIBRARY_PATH|PRELOAD)|GLIBC_TUNABLES|PYTHON(PATH|MALLOC)"
    r"|(LOCAL_)?(RANK|WORLD_SIZE)"
)
_ADDRESS = re.compile(r"_(ADDR|HOST|HOSTID|URL|COMM_ID)$")
_IDENTITIES = ("USER", "LOGNAME", "SUDO_USER", "HOME", "HOSTNAME", "SLURMD_NODENAME", "MASTER_ADDR")
# The strings inside a value that is JSON, such as a service account's key.
_JSON_PAIR = re.compile(r'"([\w-]{1,60})"\s*:\s*"([^"]+)"')


def allowed(variables: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in variables.items()
        if _ALLOWED.fullmatch(name) and not _ADDRESS.search(name) and not is_secret(secrecy_of(name), value)
    }


def identities(variables: Mapping[str, str]) -> list[str]:
    """The names of the user and the machine, which reports hide."""
    return [variables[name] for name in _IDENTITIES if variables.get(name)]


def secret_values(variables: Mapping[str, str]) -> Iterator[str]:
    """A log is kept as lines, so each line of a value counts alone."""
    for name, value in variables.items():
        if name == "PWD" or not is_secret(secrecy_of(name), value.strip()):
            continue
        yield from (line.strip() for line in value.splitlines() if not line.startswith("-----"))
        yield from secret_values(dict(_JSON_PAIR.findall(value)))
