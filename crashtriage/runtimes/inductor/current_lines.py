"""Inductor's cache ignores where a graph came from, so after a hit its lines are those of the first compile.

Dynamo traces in every process, though. A line counts only if Dynamo's own graph has the same statement.
"""

from __future__ import annotations

from itertools import islice, takewhile
from typing import NamedTuple, Sequence

from crashtriage.memory.python_calls import Call
from crashtriage.memory.python_objects import PyObject, present
from crashtriage.memory.reader import attempt, valid
from crashtriage.runtimes.fx import graphs, nodes
from crashtriage.runtimes.fx.origins import Place, all_places, is_model_file, model_places

_MOST_WALKED, _MOST_TRACED = 1500, 500  # the graph starts with a placeholder for each weight


class Traced(NamedTuple):
    node: PyObject
    stack_trace: str


class Visit(NamedTuple):
    """A run of nodes that one line made. That line may be in PyTorch, which the model called."""

    place: Place
    nodes: list[Traced]


class ModelLine(NamedTuple):
    places: list[Place]
    module: str | None = None


class Trace(NamedTuple):
    visits: list[Visit]
    is_whole: bool


class CurrentLines:
    def __init__(self, calls: Sequence[Call], compiled: Call) -> None:
        self._was_compiled_here = attempt(lambda: _was_compiled_here(compiled), False)
        self._trace = attempt(lambda: _read_trace(calls), Trace([], is_whole=False))

    def confirm(self, place: Place, visit: int = 0, visit_count: int = 0) -> ModelLine | None:
        """Blocks of a model share their lines. The two numbers say which of the line's visits is meant."""
        visits = [seen for seen in self._trace.visits if self._is_same(seen.place, place)]
        if len({seen.place for seen in visits}) != 1:
            return ModelLine([place]) if self._was_compiled_here and is_model_file(place.file) else None
        if not self._trace.is_whole:
            return ModelLine([visits[0].place]) if is_model_file(place.file) else None
        if len(visits) == visit_count:
            visits = [visits[visit]]
        return _model_line([traced for seen in visits for traced in seen.nodes])

    def _is_same(self, traced: Place, cached: Place) -> bool:
        if self._was_compiled_here:
            return str(traced) == str(cached)
        if not cached.text or (traced.function, traced.text) != (cached.function, cached.text):
            return False
        # The statement may have moved, but only a whole trace shows that there is no other like it.
        return self._trace.is_whole or traced == cached


def _model_line(candidates: list[Traced]) -> ModelLine | None:
    """Only what holds for each of the nodes."""
    chains = [model_places(trace) for trace in {traced.stack_trace for traced in candidates}]
    shared = [places[0] for places in takewhile(lambda places: len(set(places)) == 1, zip(*chains))]
    if not shared:
        return None
    # A line such as `relu(self.linear(x))` makes nodes in two modules, and belongs to the outer one.
    modules = [module or "" for module in valid(nodes.module_of, (traced.node for traced in candidates))]
    outer = min(modules, key=len, default="")
    is_enclosing = all(f"{module}.".startswith(f"{outer}.") for module in modules)
    return ModelLine(shared, outer if outer and is_enclosing else None)


def _was_compiled_here(compiled: Call) -> bool:
    """The counters are for the whole process, so one hit puts every graph in doubt. So does a lack of counters."""
    counters = compiled.globals()["counters"].table()
    if counters["aot_autograd"].table().get("autograd_cache_hit"):
        return False
    inductor = counters.get("inductor")
    return inductor is None or inductor.table().get("fxgraph_cache_hit") is None


def _read_trace(calls: Sequence[Call]) -> Trace:
    """Dynamo calls the compiled function, to which AOTAutograd has copied the GraphModule's bound `zero_grad`."""
    caller = present(next((call for call in calls if call.is_in("torch/_dynamo/eval_frame.py", "_fn")), None))
    graph = caller["fn"]["zero_grad"]["__self__"]["_graph"]
    walked = graphs.walk(graph["_root"], most=_MOST_WALKED)
    calling = list(islice((node for node in walked if nodes.op_of(node) in nodes.CALLS), _MOST_TRACED))
    visits: list[Visit] = []
    for traced in valid(lambda node: Traced(node, node["meta"].table()["stack_trace"].text()), calling):
        for place in all_places(traced.stack_trace)[:1]:
            if not visits or visits[-1].place != place:
                visits.append(Visit(place, []))
            visits[-1].nodes.append(traced)
    return Trace(visits, is_whole=len(calling) < _MOST_TRACED and graph["_len"].integer() <= _MOST_WALKED)
