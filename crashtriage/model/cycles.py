"""Fold the recursion out of very deep stacks."""

from dataclasses import replace

from crashtriage.model.crash import Frame

FOLD_ABOVE = 256
_LONGEST_CYCLE = 64
_FEWEST_REPEATS = 3


def fold_cycles(frames: list[Frame]) -> list[Frame]:
    """Keep one turn of each cycle, its last frame counting the rest. Ordinary stacks stay whole."""
    if len(frames) <= FOLD_ABOVE:
        return frames
    keys = [(frame.address, frame.function) for frame in frames]
    folded: list[Frame] = []
    start = 0
    while start < len(frames):
        length, repeats = _cycle_at(keys, start)
        folded += frames[start : start + length]
        if repeats:
            folded[-1] = replace(folded[-1], cycle_length=length, cycle_repeats=repeats)
        start += length * (repeats + 1)
    return folded


def _cycle_at(keys: list[tuple[int | None, str | None]], start: int) -> tuple[int, int]:
    for length in range(1, min(_LONGEST_CYCLE, (len(keys) - start) // 2) + 1):
        if keys[start + length] != keys[start]:
            continue
        turn = keys[start : start + length]
        end = start + length
        while keys[end : end + length] == turn:
            end += length
        repeats = (end - start) // length - 1
        if repeats >= _FEWEST_REPEATS:
            return length, repeats
    return 1, 0
