"""Loaded libraries that do not fit together. Healthy programs load odd mixtures, so each check is narrow."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator

from crashtriage.process.capture.wheels import installed_wheel, pinned_version
from crashtriage.process.elf.address_space import LoadedModule
from crashtriage.rules.libraries import LIBRARIES, BuiltFor, Family, Rivals
from crashtriage.rules.runtime import PRODUCTS, SINGLE_LIBRARIES, is_one_of

_VERSION_IN_NAME = re.compile(r"\.so\.(\d[\d.]*)$")
_MOST_WHEELS = 4


def find_mismatches(modules: list[LoadedModule], versions: dict[str, str], on_stack: list[str]) -> list[str]:
    """`on_stack` has the names of the crashed thread's libraries, innermost first."""
    found = list(_second_copies(modules))
    for rules in LIBRARIES:
        for family in rules.family:
            found += _mixed_family(family, modules)
        for rivals in rules.rivals:
            found += _rivals_at_work(rivals, modules, on_stack)
        for pair in rules.built_for:
            found += _other_release(pair, versions)
        for product in rules.pinned_wheels:
            found += _wheels_for_another(product, versions, [module for module in modules if module.name in on_stack])
    return list(dict.fromkeys(found))


def version_in_name(module: LoadedModule) -> str | None:
    version = _VERSION_IN_NAME.search(module.name)
    return version[1] if version else None


def _stem(name: str) -> str:
    """auditwheel adds a hash to the libraries that it bundles: libgomp-a34b3233.so.1 gives libgomp."""
    return re.split(r"[.-]", name)[0]


def _label(product: str) -> str:
    return next((known.label for known in PRODUCTS if known.name == product), product)


def _release(version: str) -> str:
    return ".".join(version.split(".")[:2])


def _second_copies(modules: list[LoadedModule]) -> Iterator[str]:
    copies = defaultdict(set)
    for module in modules:
        if is_one_of(SINGLE_LIBRARIES, _stem(module.name)):
            copies[_stem(module.name)].add(module.path)
    for stem, paths in copies.items():
        if len(paths) > 1:
            yield f"{len(paths)} copies of {stem} are loaded: {', '.join(sorted(paths))}"


def _mixed_family(family: Family, modules: list[LoadedModule]) -> Iterator[str]:
    """A wheel's libraries have only the major version in their names, so the wheel gives the rest."""
    members = [module for module in modules if is_one_of(family.libraries, _stem(module.name))]
    if len({os.path.dirname(module.path) for module in members}) > 1:
        versions = {module: _fullest_version(module) for module in members}
    else:
        versions = {module: version_in_name(module) for module in members}
    known = [(module, version.split(".")[:3]) for module, version in versions.items() if version]
    known.sort(key=lambda entry: -len(entry[1]))
    for module, numbers in known[1:]:
        first, fullest = known[0]
        if _stem(module.name) != _stem(first.name) and numbers != fullest[: len(numbers)]:
            yield (
                f"{family.label}'s libraries are of different versions: "
                f"{first.path} is {versions[first]}, but {module.path} is {versions[module]}"
            )
            return


def _fullest_version(module: LoadedModule) -> str | None:
    in_name, wheel = version_in_name(module), installed_wheel(module)
    # Other projects' wheels, such as torch's, bundle these libraries under versions of their own.
    if in_name and wheel and wheel.name.startswith(("nvidia", "tensorrt")) and wheel.version.startswith(f"{in_name}."):
        return wheel.version
    return in_name


def _rivals_at_work(rivals: Rivals, modules: list[LoadedModule], on_stack: list[str]) -> Iterator[str]:
    """They count if the crash is in one of them, or if two are on the same stack. Copies of one kind never do."""
    loaded = {_stem(module.name): module.path for module in modules if is_one_of(rivals.libraries, _stem(module.name))}
    stems = [_stem(name) for name in on_stack if _stem(name) not in ("libc", "libpthread")]
    is_involved = len(loaded.keys() & stems) > 1 or any(stem in loaded for stem in stems[:1])
    if len(loaded) > 1 and is_involved:
        yield f"{len(loaded)} {rivals.label} are loaded: {', '.join(sorted(loaded.values()))}"


def _other_release(pair: BuiltFor, versions: dict[str, str]) -> Iterator[str]:
    own, loaded = versions.get(pair.product, ""), versions.get(pair.needs)
    major = own.partition(".")[0]
    if loaded and major.isdecimal() and int(major) >= pair.from_major and _release(own) != _release(loaded):
        yield f"{_label(pair.product)} {own} is built for {pair.needs} {_release(own)}, but {loaded} is loaded"


def _wheels_for_another(product: str, versions: dict[str, str], modules: list[LoadedModule]) -> Iterator[str]:
    """Only for wheels whose code is on the stack."""
    loaded = versions.get(product)
    if not loaded:
        return
    wheels = dict.fromkeys(filter(None, map(installed_wheel, modules)))
    for wheel in list(wheels)[:_MOST_WHEELS]:
        pinned = pinned_version(wheel, product)
        if pinned and _release(pinned) != _release(loaded):
            yield f"{wheel.name} {wheel.version} is built for {product} {pinned}, but {loaded} is loaded"
