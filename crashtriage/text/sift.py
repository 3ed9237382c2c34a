"""Keep what matters in a log of any size: its start, its end, and the surroundings of anything alarming."""

import codecs
from collections import Counter, deque
from collections.abc import Iterator
from functools import cache
from itertools import chain, islice
from typing import Any, BinaryIO, cast

from crashtriage.text.markers import MARKERS

GAP = "[...]"
LONGEST_LINE = 16 << 10
_BLOCK = 128 << 10
_HEAD_BLOCKS, _TAIL_BLOCKS, _MOST_ALARMING_BLOCKS = 2, 6, 256
_MOST_LINES_PER_MARKER = 5000
_REPEATED = [text.encode() for text in MARKERS.repeated]
_UTF16 = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


def sift(stream: BinaryIO) -> tuple[bytes, bool]:
    """The kept text, and whether it held more alarming parts than are kept."""
    blocks = _blocks(stream)
    kept = list(islice(blocks, _HEAD_BLOCKS))
    tail = deque(islice(blocks, _TAIL_BLOCKS))
    middle = _Middle(kept)
    for block in blocks:
        tail.append(block)
        middle.add(tail.popleft())
    middle.end()
    return b"".join(chain(kept, tail)), middle.overflowed


def _blocks(stream: BinaryIO) -> Iterator[bytes]:
    """Each ends with a line."""
    start = stream.read(2)
    if start in _UTF16:  # as PowerShell's `>` writes it
        stream, start = cast(BinaryIO, codecs.EncodedFile(stream, "utf-8", _UTF16[start], errors="replace")), b""
    while block := start + stream.read(_BLOCK):
        yield block if block.endswith(b"\n") else block + stream.readline(LONGEST_LINE)
        start = b""


@cache
def _automaton(patterns: tuple[str, ...]) -> Any:
    import ahocorasick_rs

    return ahocorasick_rs.BytesAhoCorasick(
        [pattern.encode() for pattern in patterns], ahocorasick_rs.MatchKind.LeftmostFirst
    )


class _Middle:
    def __init__(self, kept: list[bytes]) -> None:
        self.overflowed = False
        self._kept = kept
        self._repeats: set[bytes] = set()
        self._patterns = (*MARKERS.repeated, *MARKERS.alarms, *MARKERS.notable_lines)
        self._seen: Counter[str] = Counter()
        self._previous: tuple[bytes, list[bytes]] | None = None  # not kept so far, with its notable lines
        self._alarming_blocks = 0
        self._follows_alarm = False
        self._in_gap = False

    def _hits(self, block: bytes) -> list[tuple[str, int]]:
        matches = _automaton(self._patterns).find_matches_as_indexes(block)
        return [(self._patterns[index], start) for index, start, _ in matches]

    def _thinned(self, block: bytes) -> bytes:
        """Each of a kernel's thousands of threads prints the same failed assertion."""
        kept = []
        for line in block.splitlines(keepends=True):
            if any(text in line for text in _REPEATED):
                wording = line.translate(None, b"0123456789")
                if wording in self._repeats or len(self._repeats) >= _MOST_LINES_PER_MARKER:
                    continue
                self._repeats.add(wording)
            kept.append(line)
        return b"".join(kept)

    def add(self, block: bytes) -> None:
        hits = self._hits(block)
        if any(pattern in MARKERS.repeated for pattern, _ in hits):
            block = self._thinned(block)
            hits = self._hits(block)
        alarming = any(pattern in MARKERS.alarms for pattern, _ in hits)
        if alarming and self._alarming_blocks >= _MOST_ALARMING_BLOCKS:
            self.overflowed, alarming = True, False
            self._patterns = tuple(pattern for pattern in self._patterns if pattern not in MARKERS.alarms) or ("\0",)
        if alarming or self._follows_alarm:
            self._kept += [self._previous[0], block] if self._previous else [block]
            self._alarming_blocks += 2 if self._previous else 1
            self._previous, self._in_gap = None, False
        else:
            self._drop_previous()
            self._previous = block, self._notable_lines(block, hits)
        self._follows_alarm = alarming

    def _notable_lines(self, block: bytes, hits: list[tuple[str, int]]) -> list[bytes]:
        self._seen.update(pattern for pattern, _ in hits)
        if hits:
            wanted = (pattern for pattern in self._patterns if self._seen[pattern] < _MOST_LINES_PER_MARKER)
            self._patterns = tuple(wanted) or ("\0",)
        starts = dict.fromkeys(block.rfind(b"\n", 0, position) + 1 for _, position in hits)
        return [block[start : start + 1000].partition(b"\n")[0] + b"\n" for start in starts]

    def _drop_previous(self) -> None:
        if self._previous and (self._previous[1] or not self._in_gap):
            if not self._kept[-1].endswith(b"\n"):
                self._kept.append(b"\n")
            self._kept += [*self._previous[1], GAP.encode() + b"\n"]
            self._in_gap = True

    def end(self) -> None:
        self._kept += [self._previous[0]] if self._previous else []
