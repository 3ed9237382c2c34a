"""Which cuts to try, and in what order. A trial is a whole compile, so trials are what is saved."""

from collections.abc import Callable, Collection

import onnx

from crashtriage.experiments.reduce.graphs import all_graphs, operators, reads, size
from crashtriage.experiments.reduce.surgery import without

# Gives the candidate back, with its shapes inferred, if it is valid and still has the crash.
Test = Callable[[onnx.ModelProto], onnx.ModelProto | None]


class Search:
    def __init__(self, model: onnx.ModelProto, test: Test) -> None:
        self.best = model
        self._test = test

    def run(self, suspects: Collection[str]) -> None:
        self._around(suspects)
        self._most_removable(operators(self.best.graph)[:0:-1], bypass=False)
        self._most_removable(operators(self.best.graph)[:-1], bypass=False)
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

    def _most_removable(self, nodes: list[int], bypass: bool, number: int = 0) -> int:
        """Bisect for how many of these, from the first on, can go together."""
        base, possible, impossible = self.best, 0, len(nodes) + 1
        # Between two parts of a pattern, all or nothing is the likeliest answer.
        guesses = [len(nodes), 1] if bypass else []
        while impossible - possible > 1:
            count = guesses.pop(0) if guesses else (possible + impossible) // 2
            if self._try(base, nodes[:count], bypass, number):
                possible = count
            else:
                impossible = count
        return possible

    def _thin(self, number: int) -> None:
        """From the end, bypass the longest run that can go, and keep the node before it."""
        end = len(self._removable(number))
        while end > 0:
            before = self._removable(number)[:end]
            end -= self._most_removable(before[:0:-1], True, number)
            kept = self._removable(number)[end - 1 : end] if end else []
            # A subgraph's inputs are fixed, so nothing in it can be cut loose.
            if not self._try(self.best, kept, True, number) and not number:
                self._try(self.best, kept, bypass=False)
            end -= 1

    def _removable(self, number: int) -> list[int]:
        graph = list(all_graphs(self.best.graph))[number]
        results = {output.name for output in graph.output} if number else set()
        return [index for index in operators(graph) if results.isdisjoint(graph.node[index].output)]
