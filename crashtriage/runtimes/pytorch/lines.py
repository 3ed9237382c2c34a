"""PyTorch in text: the stack that a c10::Error carries, which shows where it was thrown."""

from crashtriage.model.crash import Crash, Frame
from crashtriage.model.enums import Kind
from crashtriage.text.patterns import lazy
from crashtriage.text.traces.passage import (
    Parser,
    Passage,
    Trust,
    frame,
    mark_handler,
    near,
    numbered_run,
    passage_of_rows,
    run_of,
)

# frame #1: c10::detail::torchCheckFail(char const*) + 0x64 (0x7f2b3c4d5e6f in /lib/libc10.so)
_FRAME = lazy(r"\s*frame #(?P<number>\d{1,5}): (?!0x\w+(?: |$))(.*)")
_PLACE = lazy(r" \+ (0x[0-9a-f]+|\d{1,20}) \((0x[0-9a-f]+) in (.*)\)$")
_BARE_PLACE = lazy(r"(.*) \[(0x[0-9a-f]+)\]")  # frame #9: /usr/bin/python() [0x4fc697]
_SYMBOLISED = lazy(r"#(?P<number>\d{1,5}) (.+) from (\S+:\d+)$")  # under TORCH_SHOW_CPP_STACKTRACES
# Its older signal handler: [1] torch::jit::run()+0xa3(0x7f709af02cd3) in /lib/libtorch.so
_HANDLERS_FRAME = lazy(r"\s*\[(?P<number>\d{1,4})\] (.{1,4000}?)(?:\+0x[0-9a-f]+)?\((0x[0-9a-f]+)\) in ?(\S*)$")
_PATIENCE = 12  # lines, which one wrapped frame may take


def _frame(text: str) -> Frame:
    place = _PLACE.match(text, max(text.rfind(" + "), 0))
    if place is None:
        bare = _BARE_PLACE.fullmatch(text)
        return frame(None, bare[1].removesuffix("()"), bare[2]) if bare else frame(text.partition(" + ")[0])
    found = frame(text[: place.start()], place[3], place[2])
    distance = int(place[1], 16 if place[1].startswith("0x") else 10)
    if found.function is None and place[1].startswith("0x"):
        found.offset = distance
    return near(found, distance)


def _unwrapped(text: str, following_lines: list[str]) -> str:
    for following in following_lines:
        is_whole = text.endswith("]") or (text.endswith(")") and " in " in text[-300:])
        if is_whole or not following or _FRAME.match(following):
            break
        text += " " + following.strip()
    return text


def _parse_frames(lines: list[str], start: int) -> Passage | None:
    rows = numbered_run(lines, start, _FRAME, _PATIENCE) if _FRAME.match(lines[start]) else []
    frames = [_frame(_unwrapped(match[2], lines[index + 1 : index + _PATIENCE])) for index, match in rows]
    return passage_of_rows(start, rows, Crash(Kind.EXCEPTION, frames=frames), Trust.THROW_SITE)


def _parse_symbolised(lines: list[str], start: int) -> Passage | None:
    rows = numbered_run(lines, start + 1, _SYMBOLISED, patience=0)
    frames = [frame(match[2]) for _, match in rows]
    return passage_of_rows(start, rows, Crash(Kind.EXCEPTION, frames=frames), Trust.THROW_SITE)


def _parse_handlers(lines: list[str], start: int) -> Passage | None:
    if not _HANDLERS_FRAME.match(lines[start]):
        return None
    # Its threads print at the same time.
    rows = list(run_of(lines, start, _HANDLERS_FRAME))
    numbered = {int(match["number"]): match for _, match in reversed(rows)}
    frames = [frame(match[2], match[4], match[3]) for _, match in sorted(numbered.items())]
    crash = Crash(Kind.CRASH, frames=mark_handler(frames), missing_frames=min(numbered))
    return Passage(start, rows[-1][0] + 1, crash, Trust.HANDLER)


STACK_PARSERS = (
    Parser(("frame #",), _parse_frames),
    Parser(("C++ CapturedTraceback:",), _parse_symbolised),
    Parser((") in",), _parse_handlers),
)
