"""Where this machine sends cores, and how to get one."""

import re
import resource
from pathlib import Path

_TO_A_HANDLER = ("|", "@")  # through a pipe, or a socket
_HANDLERS = {
    "systemd-coredump": (
        "to systemd-coredump. Analyse its files as they are: crashtriage analyze /var/lib/systemd/coredump"
    ),
    "apport": "to apport. Analyse /var/crash/*.crash, or /var/lib/apport/coredump for programs that are not packaged",
    "abrt": "to ABRT. Analyse /var/spool/abrt/*/coredump*",
}


def core_pattern() -> str:
    try:
        return Path("/proc/sys/kernel/core_pattern").read_text().strip()
    except OSError:
        return ""


def where_cores_go(pattern: str) -> str:
    sentences = [f"This machine's core_pattern sends cores {_destination(pattern)}."]
    if resource.getrlimit(resource.RLIMIT_CORE)[0] == 0:
        sentences.append("Cores are off in this shell: run `ulimit -c unlimited` first.")
    sentences.append("`crashtriage run -- CMD` needs no core, and with `--core FILE` it writes one anywhere.")
    return " ".join(sentences)


def _destination(pattern: str) -> str:
    if not pattern:
        return "nowhere: core_pattern is empty or unreadable"
    if pattern.startswith(_TO_A_HANDLER):
        unknown = f"to {pattern.lstrip('|@ ').partition(' ')[0]}, which decides where to keep them"
        handler = next((advice for name, advice in _HANDLERS.items() if name in pattern), unknown)
        return f"{handler}. In a container, that handler and its files are the host's"
    if pattern.startswith("/"):
        return f"to {pattern}"
    return f"to {pattern} in the crashing program's working folder"


def find_kernel_core(pid: int, since: float) -> Path | None:
    """The file that the kernel has just written for a process that started in this folder."""
    pattern = core_pattern()
    if not pattern or pattern.startswith(_TO_A_HANDLER):
        return None
    wildcards = re.sub(r"(%.)+", "*", pattern.replace("%p", str(pid))).lstrip("/")
    folder = Path("/" if pattern.startswith("/") else ".")
    found = [*folder.glob(f"{wildcards}.{pid}"), *folder.glob(wildcards)]
    return next((path for path in found if path.is_file() and path.stat().st_mtime >= since), None)
