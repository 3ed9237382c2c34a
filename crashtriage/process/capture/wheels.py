"""The installed Python distribution that a loaded library belongs to, from the records beside it."""

import os
import re
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from crashtriage.common.small_files import small_text
from crashtriage.process.elf.address_space import LoadedModule

_DEEPEST_LIBRARY = 5  # folders below the one that pip installed into


class Wheel(NamedTuple):
    name: str
    version: str
    records: Path  # its .dist-info folder


def installed_wheel(module: LoadedModule) -> Wheel | None:
    if module.image is None or module.image.path is None:
        return None
    return _wheel_with(Path(module.image.path))


@lru_cache(maxsize=256)
def _wheel_with(library: Path) -> Wheel | None:
    for folder in library.parents[:_DEEPEST_LIBRARY]:
        listed = library.relative_to(folder).as_posix()
        # The package's own name is the likeliest, and a big environment has hundreds of records.
        package = listed.partition("/")[0].partition(".")[0].lower()
        for wheel in sorted(_wheels_in(folder), key=lambda wheel: not wheel.name.lower().startswith(package)):
            if f"\n{listed}," in f"\n{small_text(wheel.records / 'RECORD')}":
                return wheel
    return None


@lru_cache(maxsize=64)
def _wheels_in(folder: Path) -> list[Wheel]:
    try:
        names = [name for name in os.listdir(folder) if name.endswith(".dist-info")]
    except OSError:
        return []
    parts = {name: name.removesuffix(".dist-info").partition("-") for name in names}
    return [Wheel(project, version, folder / name) for name, (project, _, version) in parts.items()]


def pinned_version(wheel: Wheel, project: str) -> str | None:
    """From a line such as `Requires-Dist: torch (==2.2.1)`."""
    pin = rf"^Requires-Dist: {re.escape(project)} ?\(?== ?(\d+\.\d+[\w.+*]*)\)?$"
    found = re.search(pin, small_text(wheel.records / "METADATA"), re.MULTILINE)
    return found[1] if found else None
