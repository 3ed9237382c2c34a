"""The files that the user's paths stand for."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from crashtriage.process.elf import format as elf


def expand(paths: Iterable[str], on_error: Callable[[str, str], None]) -> Iterator[str]:
    for path in paths:
        if not os.path.isdir(path):
            yield path
            continue
        for folder, subfolders, names in os.walk(
            path, onerror=lambda error: on_error(error.filename, f"{error.strerror}.")
        ):
            subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
            files = (os.path.join(folder, name) for name in sorted(names) if not name.startswith("."))
            yield from (file for file in files if os.path.isfile(file) and not _is_program(file))


def _is_program(path: str) -> bool:
    """Cores often lie beside the programs that left them."""
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        header = elf.read_header(lambda _, size: file.read(size))
        return header is not None and header.type != elf.ET_CORE
    return False
