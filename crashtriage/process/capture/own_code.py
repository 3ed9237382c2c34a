"""Which of the libraries on the crashed stack are the user's own.

One is if it lies with the user's work, and nothing says that it was installed, generated or brought in from
another project. Where that is in doubt, it is not.
"""

import logging
import os
import re
from pathlib import Path

from crashtriage.common.small_files import small_text
from crashtriage.model.crash import Crash
from crashtriage.process.capture.mismatches import version_in_name
from crashtriage.process.capture.wheels import installed_wheel
from crashtriage.process.elf.address_space import LoadedModule
from crashtriage.rules.libraries import LIBRARIES

_log = logging.getLogger(__name__)
_SYSTEM = re.compile(r"/(usr(?!/src/)|lib\w*|s?bin|nix|snap|gnu)/")
_INSTALLED = re.compile(r"/(site-packages|dist-packages|node_modules|lib/python\d[\d.]*t?|[^/]+\.egg)/")
_INSTALLED_PROGRAM = re.compile(r"^/opt/|/(s?bin|libexec)/")
_OTHER_PROJECT = re.compile(r"/(third[_-]?party|3rd[_-]?party|extern(al)?|vendor|_?deps|vcpkg\w*|\.\w[^/]*)/", re.I)
# A line of build.ninja: build boxes.o: compile /home/me/project/boxes.cpp
_COMPILED_SOURCE = re.compile(r"^build .*: \w*compile (.*)$", re.MULTILINE)
_TEMPORARY = ("/tmp", "/var/tmp", "/dev/shm")
_SHARED_FOLDER = re.compile(r"/(root|opt|mnt|home(/[^/]+)?)?")


def mark_own_code(crash: Crash, modules: list[LoadedModule], variables: dict[str, str]) -> None:
    on_stack = {frame.module for frame in crash.frames}
    places = _working_places(crash, variables)
    own = set()
    for module in modules:
        if module.name in on_stack:
            reason = _why_not_own(module, crash, places)
            _log.debug("%s is %s", module.name, f"not the user's: {reason}" if reason else "the user's own")
            if reason is None:
                own.add(module.path)
    for recorded in crash.modules:
        recorded.own = recorded.path in own


def _working_places(crash: Crash, variables: dict[str, str]) -> list[str]:
    """The working folder, those of the user's scripts and program, and the temporary ones."""
    threads = [crash.python_frames, *(thread.python_frames for thread in crash.other_threads)]
    files = [frame.file for frames in threads for frame in frames]
    program = crash.process.executable or ""
    if not (_INSTALLED_PROGRAM.search(program) or _OTHER_PROJECT.search(program)):
        files.append(program)
    folders = [os.path.dirname(file) for file in files if not (_INSTALLED.search(file) or _SYSTEM.match(file))]
    folders += [crash.process.directory or "", variables.get("TMPDIR", ""), *_TEMPORARY]
    return [os.path.normpath(folder) for folder in dict.fromkeys(folders) if folder.startswith("/")]


def _why_not_own(module: LoadedModule, crash: Crash, places: list[str]) -> str | None:
    if module.image is None or module.image.path is None:
        return "its file is not at hand"
    if _SYSTEM.match(module.path) or _INSTALLED.search(module.path) or _is_in_conda(Path(module.image.path)):
        return "it was installed"
    if _is_generated(module):
        return "a compiler generated it"
    sources = [frame.file for frame in crash.frames if frame.module == module.name and frame.file and not frame.inlined]
    recipe = small_text(Path(module.image.path).with_name("build.ninja"))
    if any(_INSTALLED.search(source) for source in _COMPILED_SOURCE.findall(recipe)):
        return "it was built from an installed package's sources"
    if any(f"/{folder}/" in module.path for rules in LIBRARIES for folder in rules.extension_folders):
        return None
    # A library that was built elsewhere is known by its sources.
    paths = [module.path] if _OTHER_PROJECT.search(module.path) else [module.path, *filter(os.path.isfile, sources)]
    if not any(_lies_with(path, place) for path in paths for place in places):
        return "it does not lie with the user's work"
    if version_in_name(module) and not sources:
        return "it has a release's name, and no debug information"
    return "a wheel lists it" if installed_wheel(module) else None


def _is_generated(module: LoadedModule) -> bool:
    for rules in LIBRARIES:
        if any(re.search(pattern, module.path) for pattern in rules.generated_paths):
            return True
        if module.image and any(module.image.address_of(symbol) for symbol in rules.generated_symbols):
            return True
    return False


def _is_in_conda(library: Path) -> bool:
    return any(os.path.isdir(folder / "conda-meta") for folder in library.parents)


def _lies_with(path: str, place: str) -> bool:
    """A home folder holds other people's projects too, so there only the files at its top count."""
    if _SHARED_FOLDER.fullmatch(place):
        return os.path.dirname(path) == place
    return path.startswith(f"{place}/") and not _OTHER_PROJECT.search(path, len(place))
