"""What is left of a torch.export program, as a file and as source."""

from __future__ import annotations

from typing import Any

import torch
from torch.export import ExportedProgram, ModuleCallEntry, ModuleCallSignature
from torch.export import graph_signature as specs
from torch.utils import _pytree as pytree

from .common import Source, Speller, constants_of, copied, type_of


class SmallProgram:
    def __init__(self, original: Any, weights: dict[str, Any], inputs: Any, has_old_inputs: bool) -> None:
        self._original, self._weights, self._inputs, self._has_old_inputs = original, weights, inputs, has_old_inputs
        self._graph = torch.fx.Graph()
        self._given: list[Any] = []
        self._outputs: list[Any] = []

    def build(self, sources: list[Any], body: list[Any], bypasses: dict[str, str]) -> None:
        """From the original's nodes. `sources` become placeholders: first the weights, then the inputs."""
        made = {}
        for source in sources:
            made[source.name] = placeholder = self._graph.placeholder(source.name)
            placeholder.meta["val"] = source.meta.get("val")
            if source.name not in self._weights:
                self._given.append(placeholder)

        def argument(source: Any) -> Any:
            if source.op == "get_attr" and source.name not in made:  # the body of a cond or the like
                made[source.name] = self._graph.node_copy(source)
            return made[bypasses.get(source.name, source.name)]

        for node in body:
            made[node.name] = self._graph.node_copy(node, argument)
        for node in body:
            is_result = not made[node.name].users or any(user.op == "output" for user in node.users)
            if is_result and torch.is_tensor(node.meta.get("val")):
                self._outputs.append(made[node.name])
        self._graph.output(tuple(self._outputs) or (None,))

    def _returned(self) -> Any:
        if len(self._outputs) > 1:
            return tuple(self._outputs)
        return self._outputs[0] if self._outputs else None

    def save(self, path: str) -> None:
        results = [_argument(node) for node in self._outputs] or [specs.ConstantArgument("", None)]
        outputs = [specs.OutputSpec(specs.OutputKind.USER_OUTPUT, result, None) for result in results]
        layouts = pytree.tree_structure(self._inputs), pytree.tree_structure(self._returned())
        call = ModuleCallSignature([], [], *layouts)
        if self._has_old_inputs:
            names = getattr(self._original.module_call_graph[0].signature, "forward_arg_names", None)
            call.forward_arg_names = names
        program = ExportedProgram(
            root=self._original.graph_module,
            graph=self._graph,
            graph_signature=specs.ExportGraphSignature(self._input_specs(), outputs),
            state_dict={name: _alone(weight) for name, weight in self._weights.items()},
            range_constraints=self._original.range_constraints,
            module_call_graph=[ModuleCallEntry("", call)],
            example_inputs=copied(self._inputs),
            verifiers=self._original.verifiers,
        )
        with open(path, "wb") as file:
            torch.export.save(program, file)

    def _input_specs(self) -> list[Any]:
        found = []
        for name, weight in self._weights.items():
            if isinstance(weight, torch.nn.Parameter):
                found.append(specs.InputSpec(specs.InputKind.PARAMETER, specs.TensorArgument(name), name))
            else:
                found.append(specs.InputSpec(specs.InputKind.BUFFER, specs.TensorArgument(name), name, True))
        return found + [specs.InputSpec(specs.InputKind.USER_INPUT, _argument(node), None) for node in self._given]

    def constants(self) -> list[dict[str, Any]]:
        return constants_of(self._weights, self._inputs)

    def listing(self) -> list[str]:
        lines = [f"weight {name}: {type_of(weight)}" for name, weight in self._weights.items()]
        tensors = [node for node in self._given if torch.is_tensor(node.meta["val"])]
        lines += [f"input {node.name}: {type_of(node.meta['val'])}" for node in tensors]
        lines += _statements(self._graph, self._original.graph_module)
        return lines + [f"output {node.name}: {type_of(node.meta['val'])}" for node in self._outputs]

    def source(self, speller: Speller) -> str:
        names = [node.name for node in self._given]
        args, kwargs = self._inputs
        if not kwargs and all(map(torch.is_tensor, args)):
            parameters, body = names, []
        else:
            parameters = [*(f"argument_{place}" for place in range(len(args))), *kwargs]
            given = f"[{', '.join(parameters)}]"
            body = [f"[{', '.join(names)}] = torch.utils._pytree.tree_leaves({given})"]
        body += [f"{name} = self.{name}" for name in self._weights]
        body += [*_statements(self._graph, self._original.graph_module), f"return {self._returned()}"]
        lines = [
            "class Small(torch.nn.Module):",
            f"    def forward({', '.join(['self', *parameters])}):",
            *(f"        {line}" for line in body),
            "\n\nmodel = Small()",
            *(speller.weight(name, weight) for name, weight in self._weights.items()),
            speller.inputs(self._inputs),
            *self._export(),
        ]
        return "\n".join(lines) + "\n"

    def _export(self) -> list[str]:
        dynamic = []
        for place, node in enumerate(self._given):
            sizes = getattr(node.meta["val"], "shape", ())
            axes = [axis for axis, size in enumerate(sizes) if not isinstance(size, int)]
            if axes:
                tensor = f"torch.utils._pytree.tree_leaves((args, kwargs))[{place}]"
                dynamic.append(f"shapes[{tensor}] = dict.fromkeys({axes}, torch.export.Dim.AUTO)")
        if not dynamic:
            return ["torch.export.save(torch.export.export(model, args, kwargs), path)"]
        save = "torch.export.save(torch.export.export(model, args, kwargs, dynamic_shapes=shapes), path)"
        return ["shapes = torch.export.ShapesCollection()", *dynamic, save]


def _alone(weight: Any) -> Any:
    """A view would be saved with all of its base."""
    if isinstance(weight, torch.nn.Parameter):
        return torch.nn.Parameter(copied(weight), weight.requires_grad)
    return copied(weight)


def _argument(node: Any) -> Any:
    value = node.meta["val"]
    if torch.is_tensor(value):
        return specs.TensorArgument(node.name)
    if isinstance(value, torch.SymInt):
        return specs.SymIntArgument(node.name)
    return specs.ConstantArgument(node.name, value)


def _statements(graph: Any, root: Any) -> list[str]:
    lines = []
    for node in graph.nodes:
        if node.op == "get_attr":
            lines += _function(node.name, root.get_submodule(node.target))
        elif node.op == "call_function":
            args, kwargs = torch.fx.node.map_aggregate((node.args, node.kwargs), _as_source)
            words = [*map(repr, args), *(f"{key}={value!r}" for key, value in kwargs.items())]
            lines.append(f"{node.name} = {_callee(node.target)}({', '.join(words)})")
    return lines


def _function(name: str, module: Any) -> list[str]:
    nodes = list(module.graph.nodes)
    parameters = [node.name for node in nodes if node.op == "placeholder"]
    body = [*_statements(module.graph, module), f"return {nodes[-1].args[0]}"]
    return [f"def {name}({', '.join(parameters)}):", *(f"    {line}" for line in body)]


def _callee(target: Any) -> str:
    name = str(torch.fx.node._get_qualified_name(target))
    return name.replace("_operator.", "operator.")


def _as_source(value: Any) -> Any:
    return Source(f"torch.device({str(value)!r})") if isinstance(value, torch.device) else value
