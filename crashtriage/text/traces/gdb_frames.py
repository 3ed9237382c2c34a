"""One frame of a gdb backtrace, over however many lines it was wrapped."""

import re

from crashtriage.model.crash import SIGNAL_FRAME, Frame
from crashtriage.text.patterns import lazy
from crashtriage.text.traces.passage import frame, located

FRAME_START = lazy(r"\s*#(\d{1,7})\s+(?=0x[0-9a-f]+(?: in\b| ?$)|<signal|[\w?(<~*])(?!0x\w+ +(?!in\b)\S|pc \w)")
_ADDRESS = lazy(r"(?:(0x[0-9a-f]+)(?: in\b|$))? *")
_ARGUMENTS = lazy(r"(?:^| |(?<=>>>))\((?:[\w.$#]{1,200}(?:@entry)?=|(?:\.\.\.)?\)(?:$| (?:at|from) ))")
_LOCATION = lazy(r"(?:^|\) )(at|from) ([^ ]*(?: (?!at |from )[^ ]*)*)$")
_SOURCE = lazy(r".+:\d+")
_LIBRARY = lazy(r"\.(so|dylib|dll)\b|^\S*/\S+$")
_ENDS_FRAME = lazy(r"\s*(?:$|\(|No (?:symbol|locals)|Thread \d|\[(?:Cur|Swi|New|Thr)|Backtrace stopped|\d+\s+\S)")
_MOST_LINES = 40


def read_frame(lines: list[str], index: int, text: str) -> tuple[Frame | None, int]:
    """`text` is its first line, less the number. Also gives the index of the line after it."""
    text = text.replace(")  from ", ") from ").replace(")  at ", ") at ")
    end, best, best_end = index + 1, text, index + 1
    location = _location(text)
    while not location and end < min(len(lines), index + _MOST_LINES):
        following = lines[end].strip()
        complete = text.endswith(")") and text.count("(") <= text.count(")") and _ARGUMENTS.search(text)
        if complete and not following.startswith(("at ", "from ")) and following not in ("at", "from"):
            break
        if FRAME_START.match(following) or (
            _ENDS_FRAME.match(following) and not re.match(r"\((?!gdb|cuda-gdb|More)", following)
        ):
            break
        text, end = f"{text} {following}", end + 1
        location = _location(text)
        if _ARGUMENTS.search(text) and not _ARGUMENTS.search(best):
            best, best_end = text, end
    if location:
        best, best_end = text, end
    return _parse(best, location), best_end


def _location(text: str) -> re.Match[str] | None:
    start = max(text.rfind(") at "), text.rfind(") from "))
    match = _LOCATION.match(text, start) if start >= 0 else None
    return match if match and (_SOURCE.fullmatch(match[2]) or _LIBRARY.search(match[2][-300:])) else None


def _parse(text: str, location: re.Match[str] | None) -> Frame | None:
    if SIGNAL_FRAME in text[:60]:
        return Frame(SIGNAL_FRAME)
    address = _ADDRESS.match(text)
    rest = text[address.end() :] if address else text
    arguments = _ARGUMENTS.search(rest)
    hex_address = address[1] if address else None
    if not arguments and not hex_address:
        return None
    name = rest[: arguments.start()] if arguments else rest.partition(" (")[0]
    in_source = location is not None and _SOURCE.fullmatch(location[2]) is not None
    found = frame(name.partition("<<<")[0].lstrip("*"), None if in_source or not location else location[2], hex_address)
    return located(found, location[2]) if location and in_source else found
