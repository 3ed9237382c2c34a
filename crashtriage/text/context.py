"""Versions, hardware, settings and warnings, from banners and issue templates. Never from this machine."""

import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress

from crashtriage.model.crash import Crash
from crashtriage.rules.runtime import PRODUCTS
from crashtriage.text.markers import MARKERS, log_level
from crashtriage.text.sift import GAP

_PRODUCTS = {name: product.name for product in PRODUCTS for name in (product.name, *product.aliases)}
_FIELD = re.compile(
    r"(?:\[\w+\] ){0,2}[-•*+# ]{0,8}(?P<name>[A-Za-z][\w /+-]{0,60}?)[* ]{0,4}"
    r"(?:\([^:]{0,80}\))?[* ]{0,4}(?::|==)[* `]{0,9}"
    r"(?P<value>[^\s*].{0,200})"
)
_VERSION = re.compile(r"v?(\d+(?:\.\d+)+(?:[.+]?[a-z][\w.+]*)?(?:\+[\w.]+)?)")
_GPU_FIELDS = ("gpu", "gpu type", "nvidia gpu", "gpu models and configuration", "selected device", "gpu model", "gpu 0")
_OS_FIELDS = ("os", "operating system", "operating system + version")
_TRTEXEC = re.compile(r"&&&& \w+ TensorRT[\w.-]* (?:\[TensorRT[\w-]* v(\d+)\] )?(?:\[b\d+\] )?# (.*)")
_LIBRARY_VERSION = re.compile(r"libnvinfer\.so\.(\d+\.\d+\.\d+)")
_SETTING = re.compile(
    r"\b(min_block_size|workspace_size|truncate_(?:long_and_)?double|require_full_compilation|enabled_precisions|"
    r'torch_executed_ops|optimization_level)"?(?: ?= ?|: )(\{[^{}\n]{0,100}\}|\[[^\[\]\n]{0,100}\]|\d+ << \d+'
    r"|\d+|[Tt]rue|[Ff]alse)"
)
_SPEC_SETTING = re.compile(
    r'\s*(?:"|\[I\] )(Enabled Precision|Workspace Size|Precision|Workspace|Input build shape[^:"]*)"?: (.+)'
)
_INPUT_SHAPE = re.compile(r"Input\(shape=\(([\d, ]+?),?\), dtype=(\w+)")
_ERROR_LINE = re.compile(r"\s*(?:\w+\.)*\w*(?:Error|Exception): |.{0,60}CUDA (?:error|failure)|\s*\[?ERROR\b")
_NO_NEWS = ("Engine could not be created", "Building engine failed", "Failed to create engine", "Engine set up failed")
MOST_ERRORS, _TAIL_LINES, _LONGEST_LINE = 8, 30, 600


def add_context(crash: Crash, lines: list[str]) -> None:
    """What the crash already knows, from its own process, stays."""
    text = "\n".join(lines)
    environment = crash.environment
    for name, value in _fields(lines):
        product, version = _PRODUCTS.get(name.removesuffix(" version")), _VERSION.match(value)
        if product and version:
            # trtexec prints 8.2.1 where the template says 8.2.1.8.
            environment.versions.setdefault(product, version[1].rstrip("."))
        elif name in _GPU_FIELDS:
            environment.gpu = environment.gpu or value
        elif name in _OS_FIELDS:
            environment.os = environment.os or value
        elif name in ("cpu architecture", "architecture"):
            environment.architecture = environment.architecture or value
    if "&&&& " in text and (banner := _TRTEXEC.search(text)):
        if banner[1]:
            environment.versions["tensorrt"] = environment.versions.get("tensorrt") or _banner_version(banner[1])
        with suppress(ValueError):
            crash.command = crash.command or shlex.split(banner[2][:4000])
    if "libnvinfer.so." in text and (library := _LIBRARY_VERSION.search(text)):
        environment.versions.setdefault("tensorrt", library[1])
    crash.settings = _settings(text, lines) | crash.settings
    present = [marker for marker in MARKERS.mismatches if marker in text]
    mismatches = (line for line in lines if any(marker in line for marker in present)) if present else ()
    environment.mismatches += _distinct(mismatches)


def _fields(lines: list[str]) -> Iterator[tuple[str, str]]:
    for line in lines:
        if len(line) < 300 and line[:1] not in "\t%" and (": " in line or "==" in line or ":" in line[:70]):
            match = _FIELD.match(line.lstrip())
            if match:
                yield match["name"].lower().strip(), match["value"].strip("*` ")


def _banner_version(digits: str) -> str:
    """v8201 is 8.2.1, and v100001 is 10.0.1."""
    major, minor = (digits[:1], digits[1:2]) if len(digits) == 4 else (digits[:2], digits[2:-2])
    return f"{major}.{int(minor or 0)}.{int(digits[-2:])}"


def _setting_name(label: str) -> str:
    """As the Python API spells it."""
    return label.lower().replace(" ", "_").replace("enabled_precision", "enabled_precisions")


def _settings(text: str, lines: list[str]) -> dict[str, str]:
    settings: dict[str, str] = {}
    if "Precision" in text:
        matches = (
            _SPEC_SETTING.match(line)
            for line in lines
            if "Precision" in line or "Workspace" in line or "build shape" in line
        )
        settings = {_setting_name(match[1]): match[2].strip("[], ") for match in matches if match}
    if "_size" in text or "enabled_precisions" in text:
        for line in lines:
            if "_size" in line or "precisions" in line or "_double" in line or "_ops" in line[:60]:
                settings = dict(_SETTING.findall(line)) | settings
    if "Input(shape=" in text and (shapes := _INPUT_SHAPE.findall(text)):
        settings["inputs"] = ", ".join(dict.fromkeys(f"{dtype}[{shape}]" for shape, dtype in shapes[:16]))
    return settings


def _distinct(lines: Iterable[str]) -> list[str]:
    found: dict[str, str] = {}
    for line in lines:
        found.setdefault(re.sub(r"\d+", "", line[:200]), line.strip()[:_LONGEST_LINE])
        if len(found) == MOST_ERRORS:
            break
    return list(found.values())


def earlier_errors(lines: list[str]) -> list[str]:
    suspects = (
        line
        for line in lines
        if "rror" in line or "[E]" in line or "ERROR" in line or "[F]" in line or "Exception" in line
    )
    errors = (line for line in suspects if log_level(line) == "E" or _ERROR_LINE.match(line))
    return _distinct(line for line in errors if not any(text in line for text in _NO_NEWS))


def log_tail(lines: list[str], only_compilers: bool) -> list[str]:
    """The last lines that say something, with repeats and progress bars folded."""
    tail: list[str] = []
    previous = ""
    for line in reversed(lines[-5000:]):
        if line == GAP or len(tail) == _TAIL_LINES:
            break
        shape = re.sub(r"[\d\W]+", "", line[:200]) if "%|" in line or "it/s" in line else line
        wanted = log_level(line) if only_compilers else line.strip()
        if wanted and shape != previous and "Registered plugin" not in line and "Plugin creator already" not in line:
            tail.append(line if len(line) <= _LONGEST_LINE else f"{line[: _LONGEST_LINE - 200]} ... {line[-195:]}")
            previous = shape
    return tail[::-1]
