"""TVM in text: the stacks that its errors and its signal handler print."""

from crashtriage.model.crash import Crash, Frame
from crashtriage.model.enums import Kind
from crashtriage.text.patterns import lazy
from crashtriage.text.traces.passage import Parser, Passage, Trust, frame, located, run_of

#   1: tvm::relay::TypeSolver::Solve()
#         at /tvm/src/relay/analysis/type_solver.cc:622
_NUMBERED = lazy(r"(?:E)?\s*(?:(?P<number>\d{1,4}): ([^\s\d].*|0x[0-9a-f]+)|at (\S+:\d+)$)")
_HANDLERS_FRAME = lazy(r'\s*File "([^"]*)", line (\d{1,9}), in (.*)')


def _parse_numbered(lines: list[str], start: int) -> Passage | None:
    """C++ prints the innermost frame first, and Python last."""
    numbered: dict[int, Frame] = {}
    last, end = None, start
    for index, match in run_of(lines, start, _NUMBERED, patience=0):
        if match["number"] is None and last:
            located(last, match[3])
        elif match["number"] is None or int(match["number"]) in numbered:
            break
        else:
            last = numbered[int(match["number"])] = frame(match[2])
        end = index + 1
    frames = [numbered[number] for number in sorted(numbered)]
    if not any("tvm::" in (found.function or "") for found in frames):
        return None
    return Passage(start, end, Crash(Kind.EXCEPTION, frames=frames), Trust.THROW_SITE)


def _parse_segfault(lines: list[str], start: int) -> Passage:
    rows = list(run_of(lines, start + 1, _HANDLERS_FRAME, patience=0))
    frames = [located(frame(match[3]), f"{match[1]}:{match[2]}".removeprefix("<unknown>")) for _, match in rows]
    end = rows[-1][0] + 1 if rows else start + 1
    return Passage(start, end, Crash(Kind.CRASH, signal="SIGSEGV", frames=frames), Trust.HANDLER)


STACK_PARSERS = (
    Parser((": tvm::", ": TVMFunc", ": _ZN3tvm", ": 0xffff"), _parse_numbered),
    Parser(("Segfault encountered !",), _parse_segfault),
)
