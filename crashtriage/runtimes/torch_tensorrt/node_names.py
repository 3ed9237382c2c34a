"""The Dynamo frontend's names for nodes, as in head/erf, which its logs and its layers' names use."""

from __future__ import annotations

from crashtriage.runtimes.fx.origins import module_path


def split_node_name(name: str) -> tuple[str | None, str]:
    """The module and the node. Making this name removes the module from the node's own `meta`."""
    module, _, node = name.rpartition("/")
    return module_path(module.strip("/").replace("/", ".")), node
