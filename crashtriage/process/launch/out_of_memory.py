"""The kernel's count of out-of-memory kills, from the narrowest place that covers this process."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def out_of_memory_kills(root: Path = Path("/")) -> int:
    for path in _counters(root):
        with suppress(OSError, KeyError, ValueError):
            return int(dict(line.split() for line in path.read_text().splitlines())["oom_kill"])
    return 0


def _counters(root: Path) -> Iterator[Path]:
    groups, mounts = _own_groups(root), root / "sys/fs/cgroup"
    if "memory" in groups:
        # Version 1 counts a kill only in the victim's own group.
        yield mounts / "memory" / groups["memory"] / "memory.oom_control"
        # A container sees its own group at the top. The host's top group, which has this file, would count nothing.
        if not (mounts / "memory/release_agent").exists():
            yield mounts / "memory/memory.oom_control"
    elif "" in groups:
        yield mounts / groups[""] / "memory.events"
    yield root / "proc/vmstat"


def _own_groups(root: Path) -> dict[str, str]:
    """By controller, from lines such as `4:memory:/slurm/job_7`. Version 2 names no controller."""
    groups: dict[str, str] = {}
    with suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            groups |= dict.fromkeys(controllers.split(","), path.lstrip("/"))
    return groups
