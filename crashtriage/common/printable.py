"""Text that cannot drive a terminal, and that encodes as UTF-8."""

import re

_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Control characters, and the bytes of a file name that is not UTF-8, are spelled out."""
    return text if text.isprintable() else _UNSAFE.sub(_spelled, text)


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


def _spelled(match: re.Match[str]) -> str:
    code = ord(match[0])
    return f"\\x{code & 0xFF:02x}" if code < 0x100 or 0xDC80 <= code <= 0xDCFF else f"\\u{code:04x}"
