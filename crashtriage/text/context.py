"""Versions, hardware, settings and warnings, from banners and issue templates. Never from this machine."""

import re
from collections.abc import Iterable, Iterator

from crashtriage.model.crash import Crash
from crashtriage.rules.runtime import PRODUCTS
from crashtriage.text.hooks import hooks
from crashtriage.text.markers import MARKERS, Level, is_consequence, log_level
from crashtriage.text.patterns import lazy
from crashtriage.text.sift import GAP

_PRODUCTS = {name: product.name for product in PRODUCTS for name in (product.name, *product.aliases)}
_FIELD = lazy(
    r"(?:\[\w+\] ){0,2}[-•*+# ]{0,8}(?P<name>[A-Za-z][\w /+-]{0,60}?)[* ]{0,4}"
    r"(?:\([^:]{0,80}\))?[* ]{0,4}(?::|==)[* `]{0,9}"
    r"(?P<value>[^\s*].{0,200})"
)
_VERSION = lazy(r"v?(\d+(?:\.\d+)+(?:[.+]?[a-z][\w.+]*)?(?:\+[\w.]+)?)")
_GPU_FIELDS = ("gpu", "gpu type", "nvidia gpu", "gpu models and configuration", "selected device", "gpu model", "gpu 0")
_OS_FIELDS = ("os", "operating system", "operating system + version")
_ERROR_LINE = lazy(r"\s*(?:\w+\.)*\w*(?:Error|Exception): |.{0,60}CUDA (?:error|failure)|\s*\[?ERROR\b")
_MAY_BE_AN_ERROR = lazy(r"rror|ERROR|\[[EF]\]|Exception")
MOST_ERRORS, _TAIL_LINES, _LONGEST_LINE = 8, 30, 600


def add_context(crash: Crash, lines: list[str]) -> None:
    """What the crash already knows, from its own process, stays."""
    text = "\n".join(lines)
    environment = crash.environment
    for name, value in _fields(lines):
        product, version = _PRODUCTS.get(name.removesuffix(" version")), _VERSION.match(value)
        if product and version:
            environment.versions.setdefault(product, version[1].rstrip("."))
        elif name in _GPU_FIELDS:
            environment.gpu = environment.gpu or value
        elif name in _OS_FIELDS:
            environment.os = environment.os or value
        elif name in ("cpu architecture", "architecture"):
            environment.architecture = environment.architecture or value
    for add in hooks("add_context"):
        add(crash, lines, text)
    present = [marker for marker in MARKERS.mismatches if marker in text]
    mismatches = (line for line in lines if any(marker in line for marker in present)) if present else ()
    environment.mismatches += _distinct(mismatches)


def _fields(lines: list[str]) -> Iterator[tuple[str, str]]:
    for line in lines:
        if len(line) < 300 and line[:1] not in "\t%" and (": " in line or "==" in line or ":" in line[:70]):
            match = _FIELD.match(line.lstrip())
            if match:
                yield match["name"].lower().strip(), match["value"].strip("*` ")


def _distinct(lines: Iterable[str]) -> list[str]:
    found: dict[str, str] = {}
    for line in lines:
        found.setdefault(re.sub(r"\d+", "", line[:200]), line.strip()[:_LONGEST_LINE])
        if len(found) == MOST_ERRORS:
            break
    return list(found.values())


def earlier_errors(lines: list[str], logged: set[str]) -> list[str]:
    """`logged` holds the lines in which a parser found an error."""
    return _distinct(line for line in lines if line in logged or _is_error(line))


def _is_error(line: str) -> bool:
    if not _MAY_BE_AN_ERROR.search(line, 0, _LONGEST_LINE):
        return False
    return bool(log_level(line) is Level.ERROR or _ERROR_LINE.match(line)) and not is_consequence(line)


def explanations(lines: list[str]) -> list[str]:
    found = []
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        if any(text in line for text in MARKERS.explanations):
            is_wrapped = following[:1].islower() and log_level(line) and not following.startswith("terminate")
            found.append(f"{line} {following}" if is_wrapped else line)
    return _distinct(found)


def log_tail(lines: list[str], only_compilers: bool) -> list[str]:
    """The last lines that say something, with repeats and progress bars folded."""
    tail: list[str] = []
    previous = ""
    for line in reversed(lines[-5000:]):
        if line == GAP or len(tail) == _TAIL_LINES:
            break
        shape = re.sub(r"[\d\W]+", "", line[:200]) if "%|" in line or "it/s" in line else line
        wanted = log_level(line) if only_compilers else line.strip()
        if wanted and shape != previous and not any(text in line for text in MARKERS.noise):
            tail.append(line if len(line) <= _LONGEST_LINE else f"{line[: _LONGEST_LINE - 200]} ... {line[-195:]}")
            previous = shape
    return tail[::-1]
