"""Which file on disk is the one that a process loaded. Any other would lend wrong names."""

import logging
import math
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from crashtriage.process.elf import format as elf
from crashtriage.process.elf.address_space import LoadedModule, Problem
from crashtriage.process.elf.image import Image, open_image
from crashtriage.process.elf.parser import NotElf

_log = logging.getLogger(__name__)

# Gives the places where a mapped file may be now, each with whether the user or the kernel vouches for it.
Locator = Callable[[str], Iterable[tuple[str, bool]]]


@dataclass
class Originals:
    locate: Locator
    crash_time: float = -math.inf  # a file that has not changed since then is still the one that was loaded
    fingerprints: dict[int, str] = field(default_factory=dict)  # by the module's address, where a core has them

    def _candidates(self, path: str) -> Iterator[tuple[Image, bool]]:
        for place, vouched in self.locate(path):
            if image := open_image(place):
                yield image, vouched

    def may_be_program(self, path: str) -> bool:
        return ".so" in os.path.basename(path) or any(self._candidates(path))

    def match(self, module: LoadedModule, first_page: bytes) -> None:
        """Give a module its file, or else its problem."""
        module.problem = Problem.MISSING
        for image, vouched in self._candidates(module.path):
            try:
                problem = self._objection(module, first_page, image, vouched)
                if problem is None:
                    module.build_id = module.build_id or image.elf.build_id
                    module.image, module.problem = image, None
                    return
            except NotElf:
                problem = Problem.REPLACED
            _log.debug("%s lends no symbols to %s: %s", image.path, module.path, problem)
            if module.problem != Problem.UNVERIFIED:
                module.problem = problem

    def _objection(self, module: LoadedModule, first_page: bytes, image: Image, vouched: bool) -> Problem | None:
        starts_alike = first_page.startswith(image.read(0, elf.PAGE))
        if module.build_id:
            # The usual case, which needs no parsing of the file.
            if starts_alike and bytes.fromhex(module.build_id) in first_page:
                return None
            return None if image.elf.build_id == module.build_id else Problem.REPLACED
        if recorded := self.fingerprints.get(module.base):
            return None if image.fingerprint == recorded else Problem.REPLACED
        if not starts_alike:
            return Problem.REPLACED
        # Builds that differ only in their code or their names start alike.
        untouched = image.changed <= self.crash_time and not module.mappings[0].deleted
        return None if vouched or untouched else Problem.UNVERIFIED

    def match_unseen(self, module: LoadedModule) -> None:
        """For a module of which the core holds nothing to compare."""
        module.problem = Problem.UNVERIFIED
        recorded = self.fingerprints.get(module.base)
        for image, vouched in self._candidates(module.path):
            try:
                accepted = image.fingerprint == recorded if recorded else vouched and image.elf.is_supported
            except NotElf:
                continue
            if accepted:
                module.image, module.problem = image, None
                return
