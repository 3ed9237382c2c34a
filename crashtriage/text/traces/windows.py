"""Windows's reports: Visual Studio's and WinDbg's stacks and stops, the event log, and ctypes' access violations."""

import re

from crashtriage.model.crash import Crash, Frame, Thrown
from crashtriage.model.enums import Kind
from crashtriage.text.patterns import lazy
from crashtriage.text.traces.endings import signal_of_status
from crashtriage.text.traces.passage import Parser, Passage, Trust, fault_at, frame, near, passage_of_rows, run_of

# Editors on any system print "lib.dll!function(int) Line 12", and c10 puts two addresses before that.
_EDITORS_FRAME = r"[\s>]{0,12}(?:[0-9A-F]{16} ?){0,2}(?P<file>[\w.+-]{1,200}\.(?:so[\d.]*|dll|DLL|exe|pyd))!"
# WinDbg: 03 000000a1`2b3fe9c0 00007ffb`1c2d3e4f     torch_cpu!at::native::add+0x1f
_WINDBG_FRAME = r"\s*(?:[0-9a-f]{2} )?(?:[0-9a-f]{8}`[0-9a-f]{8}[ :]+){2,6}(?P<module>\w+)!?"
_FRAME = lazy(rf"(?:{_EDITORS_FRAME}|{_WINDBG_FRAME})(?P<name>.*)")
_AFTER_THE_NAME = lazy(r"\t| +(?:Line \d|Unknown$|C\+\+$|\[)| \([^()]*\)$|\+(0x[0-9a-f]+)")
_BARE_ADDRESS = lazy(r"([0-9a-f]{16})\(\)")
# Exception thrown at 0x00007FFBF13DACFF (nvinfer.dll) in app.exe: 0xC0000005: Access violation reading location 0x8.
_STOP = lazy(
    r"0x\w{8,16} ?(?:处 ?)?\((?P<module>[\w.-]+)\).{0,100}?"
    r"(?P<code>0x[Cc]0000[0-9A-Fa-f]{3})(?:.{0,40}?(?P<address>0x[0-9A-Fa-f]{8,16}))?"
    r"|exception: access violation \w+ (?P<accessed>0x[0-9A-Fa-f]{8,16})"
    r"|(?:code|ExceptionCode:) (?:0x)?(?P<status>c0000[0-9a-f]{3}) \("
)
_VIOLATION = lazy(
    r"(?:Exception|code:) 0xc0000005\b.{0,60}(?i:access violation)"
    r"|^(?:Fatal error\. |Unhandled \w+[.:] )?System\.AccessViolationException"
)
# LLVM's handler: 0x00007FF963640B29, C:\lib\torch_cpu.dll(0x00007FF963070000) + 0x5D0B29 byte(s), ?copy_@native@at@@...
_LLVMS_FRAME = lazy(
    r"\s*(0x[0-9A-F]{16}), (.{1,400}?)\(0x[0-9A-F]{16}\) \+ (0x[0-9A-F]+) byte\(s\)(?:, (?:\?([\w@]+?)@@|(\w+)\(\)))?"
)
_UNCAUGHT = lazy(r"Unhandled exception at .{0,300}Microsoft C\+\+ exception: (\S+) at memory location")
_EVENT_MODULE = lazy(r"Faulting module name: ([\w.+-]+)")
_EVENT_CODE = lazy(r"Exception code: (0x[0-9a-f]{8})")


def _frame(match: re.Match[str]) -> Frame:
    module, text = match["file"] or f"{match['module']}.dll", match["name"]
    if address := _BARE_ADDRESS.match(text):
        return frame(None, module, address[1])
    rest = _AFTER_THE_NAME.search(text)
    found = frame(text[: rest.start()] if rest else text, module)
    return near(found, int(rest[1], 16)) if rest and rest[1] else found


def _parse_stack(lines: list[str], start: int) -> Passage | None:
    rows = list(run_of(lines, start, _FRAME, patience=1)) if _FRAME.match(lines[start]) else []
    frames = [_frame(match) for _, match in rows]
    if "<unknown file>" in lines[start]:  # c10's, of where it threw
        return passage_of_rows(start, rows, Crash(Kind.EXCEPTION, frames=frames), Trust.THROW_SITE)
    return passage_of_rows(start, rows, Crash(Kind.CRASH, frames=frames), Trust.DEBUGGER)


def _parse_llvms_stack(lines: list[str], start: int) -> Passage | None:
    rows = list(run_of(lines, start, _LLVMS_FRAME, patience=0))
    frames = []
    for _, match in rows:
        name = "::".join(reversed(match[4].split("@"))) if match[4] else match[5]
        frames.append(frame(name, match[2], match[1], int(match[3], 16)))
        frames[-1].approximate = name is not None  # it knows only a library's exports
    return passage_of_rows(start, rows, Crash(Kind.CRASH, frames=frames), Trust.HANDLER)


def _parse_stop(lines: list[str], start: int) -> Passage | None:
    stop = _STOP.search(lines[start], 0, 1000)
    if stop is None:
        is_violation = _VIOLATION.search(lines[start], 0, 1000)
        return Passage(start, start + 1, Crash(Kind.CRASH, signal="SIGSEGV")) if is_violation else None
    status = int(stop["code"] or stop["status"] or "c0000005", 16)
    crash = Crash(Kind.CRASH, signal=signal_of_status(status), fault=fault_at(stop["address"] or stop["accessed"]))
    crash.fault.module = stop["module"]
    return Passage(start, start + 1, crash)


def _parse_uncaught(lines: list[str], start: int) -> Passage | None:
    match = _UNCAUGHT.search(lines[start], 0, 1000)
    return Passage(start, start + 1, Crash(Kind.CRASH, exception=Thrown(match[1]))) if match else None


def _parse_event(lines: list[str], start: int) -> Passage | None:
    module = _EVENT_MODULE.search(lines[start])
    code = _EVENT_CODE.search(" ".join(lines[start : start + 4]))
    if module is None:
        return None
    crash = Crash(Kind.CRASH, signal=signal_of_status(int(code[1], 16)) if code else None)
    crash.fault.module = module[1]
    return Passage(start, start + 1, crash)


PARSERS = (
    Parser(("!", "`0"), _parse_stack),
    Parser(("0xC0000", "c0000", "access violation ", "AccessViolationException"), _parse_stop),
    Parser((" byte(s)",), _parse_llvms_stack),
    Parser(("Microsoft C++ exception",), _parse_uncaught),
    Parser(("Faulting module name: ",), _parse_event),
)
