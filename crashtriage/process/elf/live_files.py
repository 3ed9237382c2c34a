"""Where the files that a live process has mapped are, as the kernel knows it."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from crashtriage.process.elf.address_space import Mapping
from crashtriage.process.elf.originals import Locator


def live_locator(thread: int, mappings: list[Mapping]) -> Locator:
    by_path = defaultdict(list)
    for mapping in mappings:
        by_path[mapping.path].append(mapping)

    def places(path: str) -> Iterator[tuple[str, bool]]:
        first = by_path[path][0]
        still_there = not any(mapping.deleted for mapping in by_path[path])
        as_it_sees_it = f"/proc/{thread}/root{path}"  # in a container, `path` may be another file to us
        yield path, still_there and _is_same_file(path, as_it_sees_it)
        yield as_it_sees_it, still_there
        # These outlive the file's deletion. Only a privileged reader may open the first.
        is_one_file = all(mapping.deleted == first.deleted for mapping in by_path[path])
        yield f"/proc/{thread}/map_files/{first.start:x}-{first.end:x}", is_one_file
        with suppress(OSError):
            if os.readlink(f"/proc/{thread}/exe") in (path, f"{path} (deleted)"):
                yield f"/proc/{thread}/exe", True

    return places


def _is_same_file(one: str, other: str) -> bool:
    try:
        return os.path.samefile(one, other)
    except OSError:
        return False
