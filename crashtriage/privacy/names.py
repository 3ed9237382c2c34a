"""Hide who and where: user names, home folders, hosts and addresses."""

import getpass
import os
import platform
import re
from contextlib import suppress

from crashtriage.model.case import Case
from crashtriage.privacy.strings import map_strings

_HOME = re.compile(
    r"(?:(?<![\w.])(?:/[\w.-]{1,40}){0,3}?/(?:home\d?|[Uu]sers)/|[A-Z]:\\Users\\)([\w.@-]{1,64})|(?<![\w./])/root(?![\w.-]|/gpgpu)"
)
_HOSTS = re.compile(
    r"(?i:\bhost(?:name)? *[:=] *)([\w.-]{1,64})|^(?:\(\w+\) )?\[?([\w.-]{1,64})@([\w.-]{1,64})[: ]"
    r"|\[([A-Za-z][\w.-]{1,63}):\d{3,} ?(?::\d+)*\]"
    r"|^([A-Za-z][\w.-]{1,63}):\d+:\d+ \[\d+\] NCCL",
    re.MULTILINE,
)
_REPLACEMENTS = [
    (re.compile(r"(?<![\w.+-])[\w.+-]{1,64}@[a-z][\w-]{0,63}(?:\.[a-z][\w-]{1,63}){1,6}\b(?![.\d(])"), "<email>"),
    (
        re.compile(
            r"(?<![\w.-])(?:[a-z][\w-]{0,63}\.){1,6}(?:internal|corp|lan|intranet|localdomain)(?:\.[a-z]{2,30}){0,3}(?![\w./(-])"
        ),
        "<host>",
    ),
    # Versions have four numbers too, so an address must be in a private range or have a port.
    (
        re.compile(
            r"(?<![\w.-])(?:(?:192\.168|172\.(?:1[6-9]|2\d|3[01]))(?:\.\d{1,3}){2}|(?!127\.)\d{1,3}(?:\.\d{1,3}){3}(?=\]?:\d))(?![\w.])"
        ),
        "<address>",
    ),
    (re.compile(r"(?:(?<=://)|(?<=ip=)|(?<=addr=)|(?<=addr )|(?<=@))(?!127\.)\d{1,3}(?:\.\d{1,3}){3}"), "<address>"),
]
# Hiding these would garble a report and protect no one.
_ANONYMOUS = frozenset(
    (
        "root",
        "user",
        "ubuntu",
        "debian",
        "admin",
        "localhost",
        "nvidia",
        "torch",
        "python",
        "cuda",
        "runner",
        "127.0.0.1",
    )
)
_SYMBOLS = frozenset(
    ("function", "id", "build_id", "sha256", "kind", "origin", "category", "link", "component", "features")
)


def anonymised(case: Case) -> Case:
    names = {*case.crash.environment.private_names, platform.node(), os.path.expanduser("~")}
    with suppress(KeyError, OSError):
        names.add(getpass.getuser())

    def collect(field: str, text: str) -> str:
        if field not in _SYMBOLS:
            names.update(match[1] for match in _HOME.finditer(text) if match[1])
            names.update(
                name for match in _HOSTS.finditer(text) for name in match.groups() if name and not _is_file(name)
            )
        return text

    map_strings(case, collect)
    homes = sorted(
        (name.rstrip("/") for name in names if name.startswith("/") and name.count("/") > 1), key=len, reverse=True
    )
    words = {part for name in names if not name.startswith("/") for part in (name, name.partition(".")[0])}
    words = {word for word in words if len(word) > 2 and not word.isdecimal() and word.lower() not in _ANONYMOUS}
    anyone = re.compile(
        rf"(?<![A-Za-z0-9])(?:{'|'.join(map(re.escape, sorted(words, key=len, reverse=True)))})(?![A-Za-z0-9])"
    )

    def hide(field: str, text: str) -> str:
        if field in _SYMBOLS:
            return text
        for home in homes:
            text = re.sub(re.escape(home) + r"(?![\w.-])", "~", text) if home in text else text
        text = _HOME.sub("~", text)
        for pattern, replacement in _REPLACEMENTS:
            text = pattern.sub(replacement, text)
        return anyone.sub("<name>", text) if words else text

    return map_strings(case, hide)


def _is_file(name: str) -> bool:
    return name.endswith((".cpp", ".cc", ".c", ".h", ".py", ".cu", ".hpp"))
