"""Which cuts to try, and in what order. A trial is a whole compile, so trials are what is saved."""

from collections.abc import Callable, Collection

import onnx

from crashtriage.reduce.graphs import all_graphs, operators, reads, size
from crashtriage.reduce.surgery import without

# Gives the candidate back, with its shapes inferred, if it is valid and still has the crash.
Test = Callable[[onnx.ModelProto], onnx.ModelProto | None]


class Search:
    def __init__(self, model: onnx.ModelProto, test: Test) -> None:
        self.best = model
        self._test = test

    def run(self, suspects: Collection[str]) -> None:
        self._around(suspects)
        self._trim(lambda nodes, count: nodes[len(nodes) - count :])
        self._trim(lambda nodes, count: nodes[:count])
        self._try(self.best, operators(self.best.graph)[1:-1], bypass=True)
        before = None
        while before != size(self.best):
            before, number = size(self.best), 0
            while number < len(list(all_graphs(self.best.graph))):
                self._thin(number)
                number += 1

    def _try(self, base: onnx.ModelProto, removed: Collection[int], bypass: bool, graph_number: int = 0) -> bool:
        candidate = without(base, set(removed), bypass, graph_number) if removed else None
        accepted = candidate and self._test(candidate)
        self.best = accepted or self.best
        return bool(accepted)

    def _around(self, suspects: Collection[str]) -> None:
        """Only the layers that the log names, then those with their neighbours."""
        nodes = self.best.graph.node
        kept = {
            index
            for index, node in enumerate(nodes)
            if node.name in suspects or any(name in suspects for name in node.output)
        }
        for _ in range(3 if kept else 0):
            if self._try(self.best, set(operators(self.best.graph)) - kept, bypass=False):
                return
            made, read = (
                {name for i in kept for name in nodes[i].output},
                {name for i in kept for name in reads(nodes[i])},
            )
            kept |= {
                index
                for index, node in enumerate(nodes)
                if made.intersection(reads(node)) or read.intersection(node.output)
            }

    def _trim(self, end: Callable[[list[int], int], list[int]]) -> None:
        """Bisect for the most nodes that can go from one end."""
        base = self.best
        nodes = operators(base.graph)
        possible, impossible = 0, len(nodes)
        while impossible - possible > 1:
            count = (possible + impossible) // 2
            if self._try(base, end(nodes, count), bypass=False):
                possible = count
            else:
                impossible = count

    def _thin(self, number: int) -> None:
        """Take out runs of nodes, halving their length down to single ones."""
        length = len(self._removable(number))
        while length > 1 or (length == 1 and number):
            length = (length + 1) // 2
            end = len(self._removable(number))
            while end > 0:
                start = max(end - length, 0)
                run = self._removable(number)[start:end]
                # A subgraph's inputs are fixed by its operator, so nothing in it can be cut loose.
                if not self._try(self.best, run, True, number) and not number and length <= 2:
                    self._try(self.best, run, bypass=False)
                end = start
            if length == 1:
                return

    def _removable(self, number: int) -> list[int]:
        graph = list(all_graphs(self.best.graph))[number]
        results = {output.name for output in graph.output} if number else set()
        return [index for index in operators(graph) if results.isdisjoint(graph.node[index].output)]
