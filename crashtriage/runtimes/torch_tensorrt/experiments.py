"""Experiments on a Torch-TensorRT compile: leave operators to Torch until the guilty node is found."""

from __future__ import annotations

import os
import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import Any

from crashtriage.common.markup import code, counted
from crashtriage.model.enums import Component, Kind, Owner
from crashtriage.rules.experiments import Change, Inquiry, Lab, Rank, Result, RunEnding
from crashtriage.runtimes.torch_tensorrt.survey import Survey, converted, short_name

_MOST_CULPRITS, _MOST_NAMED = 4, 3
_FULL_PRECISION = re.compile(r"\.(float32|float|f32)$")  # torch.float32, dtype.f32
_COMPONENTS = (Component.TORCH_TENSORRT, Component.TENSORRT, Component.TENSORRT_FUSION, Component.MYELIN)


def _rank(lab: Lab) -> Rank | None:
    crash = lab.case.crash
    stacks = [crash.python_frames, *(thread.python_frames for thread in crash.other_threads)]
    if any("/torch_tensorrt/" in frame.file for frames in stacks for frame in frames):
        return Rank.LIKELY
    if "torch-tensorrt" not in crash.environment.versions or not any(stacks):
        return None
    return Rank.LIKELY if lab.case.verdict.component in _COMPONENTS else Rank.LONG_SHOT


def _compile_with(words: str, options: dict[str, Any], nodes: Sequence[str] = ()) -> Change:
    setting = {"options": options, "nodes": list(nodes)}
    return Change(words, _has_compiled, patches={"torch_tensorrt": setting})


def _has_compiled(result: Result) -> bool:
    """The `torch.compile` backend falls back to Torch when a build raises an error, and the program then passes."""
    has_fallen_back = result.passed and len(result.noted("built")) < len(result.noted("converting"))
    return bool(result.noted("compile")) and not has_fallen_back


def _study_the_compile(lab: Lab) -> None:
    change = _compile_with("a list kept of the nodes that go to TensorRT", {})
    change.only_observes = True
    listed = lab.attempt(change)
    if not listed.same:
        return
    survey = Survey.of(listed)
    listed.row.shows = f"It has {counted(len(survey.nodes), 'node')}, of {counted(len(survey.operators), 'operator')}."
    if survey.operators:
        _Search(lab, survey).run()
    _try_milder_settings(lab, survey)


def _fewest(count: int, is_enough: Callable[[int], bool]) -> int:
    """The smallest number from 1 that is enough, given that `count` is."""
    return 1 + bisect_left(range(1, count), True, key=is_enough)


class _Search:
    def __init__(self, lab: Lab, survey: Survey) -> None:
        self._lab, self._survey = lab, survey
        self._results: dict[object, Result] = {}
        self._needed = {"require_full_compilation": False} if survey.call["require_full_compilation"] else {}
        self._search_options: dict[str, Any] = {}

    def run(self) -> None:
        everything = self._leave(self._survey.operators)
        if everything.same:
            everything.row.shows, everything.row.rules_out = "It needs no engine.", "the converters and TensorRT itself"
        if not everything.passed or not self._allow_small_partitions():
            return
        culprits = self._culprits()
        # As the user would run it, with their own min_block_size.
        result = self._leave(culprits, {})
        options = self._options(culprits, {} if result.passed else self._search_options)
        result = result if result.passed else self._leave(culprits)
        if not self._lab.confirm(result):
            return
        way_out = self._survey.way_out(options)
        summary = f"The failure needs {self._named(culprits)} in TensorRT, and does not come in Torch."
        is_narrowed = len(culprits) < max(len(self._survey.operators), 2)
        self._lab.conclude(summary, self._owner() if is_narrowed else self._lab.owner, [], way_out)
        converters = [self._survey.converters.get(node["key"]) for node in self._survey.nodes_of(culprits)]
        if converter := next(filter(None, converters), None):
            self._blame_the_converter(summary.removesuffix("."), converter, way_out)
        if len(culprits) == 1:
            self._blame_a_node(culprits, way_out)

    def _allow_small_partitions(self) -> bool:
        """Otherwise an operator takes its neighbours to Torch with it, and may be blamed for them."""
        if self._survey.call["min_block_size"] == 1:
            return True
        options = {"min_block_size": 1}
        change = _compile_with("`min_block_size=1`", options)
        change.if_same = "The search can use small partitions."
        change.if_passes = "It depends on how the graph is partitioned."
        result = self._lab.attempt(change)
        if result.same:
            self._search_options = options
        if self._lab.confirm(result):
            summary = "The failure depends on how Torch-TensorRT partitions the graph: it passes with small partitions."
            self._lab.conclude(summary, self._owner(), way_out=self._survey.way_out(options))
        return not result.passed

    def _culprits(self) -> list[str]:
        """Each round halves its way to one operator that must go to Torch, until those that it has found suffice."""
        candidates = self._survey.operators
        found: list[str] = []
        seen = self._lab.case.crash.node
        for suspect in [name for name in candidates if seen and short_name(name) == seen.kind]:
            if self._leave([suspect]).passed:
                return [suspect]
        while candidates and len(found) < _MOST_CULPRITS:
            count = self._enough_of(candidates, found)
            found.append(candidates[count - 1])
            candidates = candidates[: count - 1]
            if self._leave(found).passed:
                return found
        return [*found, *candidates]

    def _enough_of(self, candidates: list[str], found: list[str]) -> int:
        return _fewest(len(candidates), lambda count: self._leave([*found, *candidates[:count]]).passed)

    def _blame_a_node(self, culprits: list[str], way_out: str) -> None:
        nodes = self._survey.nodes_of(culprits)
        if self._survey.is_torchscript:  # its partitioner knows only operators
            if len(nodes) == 1:
                self._lab.crash.node = self._lab.crash.node or self._survey.described(nodes[0])
            return
        keys = [node["key"] for node in nodes]
        count = _fewest(len(keys), lambda count: not self._leave_nodes(keys[count:], culprits).passed)
        guilty = nodes[count - 1]
        others = [node["key"] for node in self._survey.nodes if node is not guilty]
        seen, node = self._lab.crash.node, self._survey.described(self._with_its_line(guilty))
        change = self._refusing(f"only the node {code(node.name)} in TensorRT", others, {"min_block_size": 1})
        change.if_same, change.if_passes = "That node is enough.", "It needs that node's neighbours too."
        alone = self._lab.attempt(change)
        if (
            alone.ending is RunEnding.DIFFERENT
            and alone.case
            and alone.case.verdict.component == self._lab.case.verdict.component
        ):
            alone.row.shows = "That node fails alone too, at another place."
        if alone.ending is RunEnding.NO_EFFECT and len(nodes) > 1:
            return
        if seen is None or seen.suspected or seen.name != node.name or not seen.source:
            self._lab.crash.node = node
        place = f" from {code(os.path.basename(node.source))}" if node.source else ""
        summary = f"The failure needs the node {code(node.name)} ({code(node.kind)}){place} in TensorRT"
        if alone.same:
            summary += ", and no other"
        if converter := self._survey.converters.get(guilty["key"]):
            self._blame_the_converter(summary, converter, way_out)
        else:
            self._lab.conclude(f"{summary}.", self._owner(), [], way_out)

    def _with_its_line(self, node: dict[str, Any]) -> dict[str, Any]:
        """That takes a run of its own, as it changes how the model is traced."""
        if node["trace"] or self._survey.call["entry"] != "backend":
            return node
        change = _compile_with("the model's lines kept through tracing", {})
        change.patches["torch_tensorrt_lines"], change.only_observes = True, True
        change.if_same = change.if_passes = "Which line made each node."
        traced: list[dict[str, Any]] = [other for graph in self._lab.attempt(change).noted("graph") for other in graph]
        if {other["key"] for other in traced} != {other["key"] for other in self._survey.nodes}:
            return node  # the graph has changed, so a name may mean another node
        return next(other for other in traced if other["key"] == node["key"])

    def _blame_the_converter(self, summary: str, converter: str, way_out: str) -> None:
        where = code(os.path.basename(converter))
        step = f"Check the converter at {where}: its weights must stay valid until the engine is built."
        owner = None if "-packages/" in converter else Owner.USER
        self._lab.conclude(f"{summary}: its layers come from the custom converter at {where}.", owner, [step], way_out)

    def _owner(self) -> Owner | None:
        """An error may be the right answer to a model that is not supported, but a crash never is."""
        return self._lab.owner or (Owner.UPSTREAM if self._lab.case.crash.kind == Kind.CRASH else None)

    def _named(self, operators: list[str]) -> str:
        if len(operators) > _MOST_NAMED:
            return f"{len(operators)} operators"
        return ", ".join(code(short_name(operator)) for operator in operators)

    def _options(self, operators: list[str], more: dict[str, Any]) -> dict[str, Any]:
        return {"torch_executed_ops": operators, **self._needed, **more}

    def _leave(self, operators: list[str], more: dict[str, Any] | None = None) -> Result:
        more = self._search_options if more is None else more
        key = (frozenset(operators), frozenset(more))
        is_all = len(operators) == len(self._survey.operators)
        if is_all:  # nothing is left to partition
            key = (frozenset(operators), frozenset())
        if key not in self._results:
            words = f"{'every operator' if is_all else self._named(operators)} left to Torch"
            if more and not is_all:
                words += ", with `min_block_size=1`"
            change = _compile_with(words, self._options(operators, {} if is_all else more))
            change.took_effect = self._kept_out([node["key"] for node in self._survey.nodes_of(operators)])
            change.if_passes = "It needs TensorRT." if is_all else "It needs that in TensorRT."
            change.if_same = "The others are enough to fail."
            self._results[key] = self._lab.attempt(change)
        return self._results[key]

    def _leave_nodes(self, keys: list[str], operators: list[str]) -> Result:
        last = "node" if len(keys) == 1 else f"{len(keys)} nodes"
        words = f"the last {last} of {self._named(operators)} left to Torch"
        change = self._refusing(words, keys, self._search_options)
        change.if_passes, change.if_same = "The guilty node is among those.", "An earlier node fails."
        return self._lab.attempt(change)

    def _refusing(self, words: str, keys: list[str], options: dict[str, Any]) -> Change:
        change = _compile_with(words, {**self._needed, **options}, keys)
        change.took_effect = self._kept_out(keys)
        return change

    @staticmethod
    def _kept_out(keys: list[str]) -> Callable[[Result], bool]:
        return lambda result: _has_compiled(result) and converted(result).keys().isdisjoint(keys)


def _try_milder_settings(lab: Lab, survey: Survey) -> None:
    settings: dict[str, dict[str, Any]] = {}
    if survey.converters and survey.call["optimization_level"] != 0:
        settings["optimisation level 0"] = {"optimization_level": 0}
    if not all(map(_FULL_PRECISION.search, survey.call["enabled_precisions"])):
        settings["full precision"] = {"enabled_precisions": ["float32"]}
    for words, options in settings.items():
        change = _compile_with(words, options)
        change.if_passes = "TensorRT can build the model in another way."
        if not lab.confirm(lab.attempt(change)):
            continue
        if lab.crash.finding:
            lab.crash.finding.steps.insert(0, f"Or else keep it all in TensorRT. {survey.way_out(options)}")
        else:
            summary = f"The compile fails as it is set up, and passes with {words}."
            lab.conclude(summary, lab.owner, way_out=survey.way_out(options))
        return


INQUIRIES = [Inquiry(_rank, _study_the_compile, is_a_search=True)]
