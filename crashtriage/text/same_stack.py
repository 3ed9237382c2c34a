"""Whether two stacks in one text are two printings of one."""

from itertools import product

from crashtriage.model.crash import Frame, page_offset

_DEEPEST, _COMPARED, _FEWEST_AGREEING = 40, 12, 3
_MOST_SKIPPED_IN_ONE, _MOST_SKIPPED_IN_OTHER = 11, 2


def is_same_stack(first: list[Frame], second: list[Frame], by_same_tool: bool) -> bool:
    """They agree frame by frame, after the frames of a handler or of a throw."""
    one, other = _physical(first), _physical(second)
    if by_same_tool:  # different crashes share their callers, so nothing may be passed over
        return all(map(_agree, one, other))
    return _agrees_when_shifted(one, other) or _agrees_when_shifted(other, one)


def _physical(frames: list[Frame]) -> list[Frame]:
    return [frame for frame in frames[:_DEEPEST] if not frame.inlined and not frame.handler]


def _agree(one: Frame, other: Frame) -> bool:
    if page_offset(one) is not None and page_offset(other) is not None:
        return page_offset(one) == page_offset(other)
    return one.function is not None and one.function.partition("(")[0] == (other.function or "").partition("(")[0]


def _agrees_when_shifted(one: list[Frame], other: list[Frame]) -> bool:
    for in_one, in_other in product(range(_MOST_SKIPPED_IN_ONE + 1), range(_MOST_SKIPPED_IN_OTHER + 1)):
        if in_one == in_other != 0:
            continue  # that would only compare their callers
        pairs = list(zip(one[in_one : in_one + _COMPARED], other[in_other:], strict=False))
        fewest = _FEWEST_AGREEING if in_one or in_other else 1
        if len(pairs) >= fewest and all(_agree(*pair) for pair in pairs):
            return True
    return False
