"""The files that the user's paths stand for."""

import os
from collections.abc import Callable, Iterable, Iterator

from crashtriage.process.elf.parser import is_program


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
            # Cores often lie beside the programs that left them.
            yield from (file for file in files if os.path.isfile(file) and not is_program(file))
