"""Files that a crashed process or its core names."""

from pathlib import Path

_LARGEST = 8 << 20


def small_text(path: Path) -> str:
    """Empty unless it is a readable, ordinary file. Pipes and devices are never opened."""
    try:
        if path.is_file() and path.stat().st_size <= _LARGEST:
            return path.read_text(errors="replace")
    except (OSError, ValueError):
        return ""
    return ""
