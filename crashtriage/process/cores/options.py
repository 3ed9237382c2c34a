"""What a user can say about a core."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CoreOptions:
    executable: str | None = None
    sysroot: str | None = None
    log: str | None = None
